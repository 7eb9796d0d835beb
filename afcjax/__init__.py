"""Reinforcement-learning flow control in JAX.

Importing this package changes no JAX setting, and each part loads when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_MODULES = {
    **{
        name: name
        for name in (
            "agents",
            "distill",
            "envs",
            "flow",
            "geometry",
            "openfoam",
            "report",
            "runs",
            "shape",
            "workflows",
        )
    },
    **{name: f"agents.{name}" for name in ("baselines", "dqn", "gradient", "ppo", "sac")},
}
_FUNCTIONS = {
    "LiveController": "agents",
    "Score": "core.scores",
    "evaluate": "core.evaluation",
    "find_controller": "workflows.finding",
    "join_hosts": "runs",
    "keep_compilations": "runs",
    "load_controller": "workflows.controllers",
    "make": "envs",
    "register": "core.registry",
    "rollout": "agents",
    "save_controller": "workflows.controllers",
    "use_all_cores": "runs",
}

if TYPE_CHECKING:
    from afcjax import agents, distill, envs, flow, geometry, openfoam, report, runs, shape, workflows
    from afcjax.agents import LiveController, baselines, dqn, gradient, ppo, rollout, sac
    from afcjax.core.evaluation import evaluate
    from afcjax.core.registry import register
    from afcjax.core.scores import Score
    from afcjax.envs import make
    from afcjax.runs import join_hosts, keep_compilations, use_all_cores
    from afcjax.workflows.controllers import load_controller, save_controller
    from afcjax.workflows.finding import find_controller

__all__ = [
    "LiveController",
    "Score",
    "agents",
    "baselines",
    "distill",
    "dqn",
    "envs",
    "evaluate",
    "find_controller",
    "flow",
    "geometry",
    "gradient",
    "join_hosts",
    "keep_compilations",
    "load_controller",
    "make",
    "openfoam",
    "ppo",
    "register",
    "report",
    "rollout",
    "runs",
    "sac",
    "save_controller",
    "shape",
    "use_all_cores",
    "workflows",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"afcjax.{_MODULES[name]}")
    if name in _FUNCTIONS:
        return getattr(import_module(f"afcjax.{_FUNCTIONS[name]}"), name)
    raise AttributeError(f"module 'afcjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
