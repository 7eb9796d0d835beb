"""The physics. A solver knows nothing of actions, rewards or learners."""

from afcjax.solvers.protocol import Inputs, Solver, Starts

__all__ = ["Inputs", "Solver", "Starts"]
