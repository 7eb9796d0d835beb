"""Learning feedback on top of several forcings at once, and moving the budget to whatever is ahead."""

from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any, NamedTuple, Protocol

import numpy as np

from afcjax.agents.arena import Arena, Entrant
from afcjax.agents.residual import Residual

_MOST_ROUNDS = 4
_LEAST_EPISODES = 2
"""Of a lane in a round."""
_CHOOSING_STARTS = 2


class Learner(Protocol):
    """A way to improve a `Residual`. Its states are pytrees on the host."""

    @property
    def method(self) -> str: ...

    @property
    def cost(self) -> float:
        """Of an episode of learning, in plain ones."""

    def start(self, random: np.random.Generator, controller: Residual) -> Any: ...

    def variant(self, random: np.random.Generator, state: Any, number: int) -> Any:
        """The same state with other settings, or other luck."""

    def controller(self, state: Any) -> Residual: ...

    def learn(
        self, random: np.random.Generator, states: Sequence[Any], progress: np.ndarray
    ) -> tuple[list, np.ndarray]:
        """The states after an episode for each entry of `progress`, and their returns as (states, episodes).

        Args:
            progress: The share of all the learning that is done before each episode.
        """


class _Lane(NamedTuple):
    learner: Learner
    state: Any
    learning_curve: np.ndarray


def race(
    random: np.random.Generator, arena: Arena, learners: Sequence[Learner], starts: Sequence[Residual], episodes: float
) -> list[Entrant]:
    """Successive halving. After a round that brings no gain, the best checkpoint goes on with other settings.

    Args:
        starts: What to learn on top of, the most promising first.
        episodes: The budget, in plain episodes.

    Returns:
        Every lane's controller after every round, ranked.
    """
    end = arena.budget.spent + episodes * arena.cost
    # Each lane's checkpoint is played on an ideal rig and on the real one.
    least = max(learner.cost for learner in learners) * _LEAST_EPISODES + 2
    width = arena.lanes
    rounds = int(np.clip(episodes // (least * width * 2), 1, _MOST_ROUNDS))
    count = int(np.clip(episodes / rounds // (least * len(learners)), 1, max(len(starts), width)))
    lanes = [
        _Lane(learner, learner.variant(random, learner.start(random, start), number // len(starts)), np.zeros(0))
        for learner in learners
        for number, start in enumerate(islice(cycle(starts), count))
    ]
    checkpoints: dict[Entrant, _Lane] = {}
    leaders: list[Entrant] = []
    setbacks = 0
    for number in range(rounds):
        share = (end - arena.budget.spent) / arena.cost / (rounds - number) / len(lanes) - 2
        lanes = _advanced(random, lanes, share, number / rounds, (number + 1) / rounds)
        new = {
            Entrant(lane.learner.method, lane.learner.controller(lane.state), lane.learning_curve): lane
            for lane in lanes
        }
        checkpoints |= new
        leaders = arena.playoff([*leaders[:1], *new], _CHOOSING_STARTS) + leaders[1:]
        if number == min(1, rounds - 1):
            arena.reconsider_rig()
            leaders = leaders if arena.counts_rig else arena.ranked(leaders)
        lanes = [checkpoints[entrant] for entrant in leaders[: 1 if number else width]]
        if leaders[0] not in new:
            setbacks += 1
            lanes = [lanes[0]._replace(state=lanes[0].learner.variant(random, lanes[0].state, setbacks))]
    return leaders[:1] + arena.ranked(leaders[1:])


def _advanced(random: np.random.Generator, lanes: list[_Lane], share: float, begin: float, end: float) -> list[_Lane]:
    """The lanes after each has spent so many plain episodes, between these shares of the whole race."""
    advanced = []
    for learner in dict.fromkeys(lane.learner for lane in lanes):
        own = [lane for lane in lanes if lane.learner is learner]
        progress = np.linspace(begin, end, max(1, int(share / learner.cost + 0.25)), endpoint=False)
        states, returns = learner.learn(random, [lane.state for lane in own], progress)
        for lane, state, curve in zip(own, states, returns, strict=True):
            advanced.append(_Lane(learner, state, np.append(lane.learning_curve, curve)))
    return advanced
