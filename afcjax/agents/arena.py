"""Where a search plays its controllers: it counts the episodes, and ranks on as many starts as the noise calls for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import PRNGKeyArray

from afcjax.agents import baselines
from afcjax.agents.residual import Residual
from afcjax.agents.rig import OnRig, Rig
from afcjax.agents.widths import episodes_at_once
from afcjax.core.controller import Controller
from afcjax.core.episodes import Episode
from afcjax.core.evaluation import Scorer, Switched, is_open_loop, schedule
from afcjax.core.scores import Score
from afcjax.envs import Box, Env, Params
from afcjax.runs import Progress, take

KEPT_ON_RIG = 0.85
"""A gain counts only as far as the rig, with its delay and noise, keeps this share of it."""
_WORTH_THE_RIG = 0.25
"""The least share of the best gain on an ideal rig that is worth having for its tolerance of the real one."""
_PRECISION = 0.02
"""Of the leader's gain. A rival plays on while it may be better by more than this, within `_DOUBT` standard errors."""
_DOUBT = 1.5
_POOLED = 8
_CHAOS = 0.2
_TRANSIENT = 0.5
"""The share of an episode over which its rewards come to count in `Entrant.settled`."""


@dataclass
class Budget:
    """In episodes of the task itself."""

    total: float
    spent: float = 0.0
    show: Callable[[int, int], None] = lambda done, total: None

    def open(self, progress: Progress, stage: str, total: float) -> None:
        self.total = total
        self.show = partial(progress, stage)
        self.spend(0)

    def spend(self, episodes: float) -> None:
        self.spent += episodes
        self.show(min(int(self.spent), round(self.total)), round(self.total))

    def close(self) -> None:
        self.show(round(self.total), round(self.total))


@dataclass(eq=False)
class Entrant:
    """A controller, and its returns so far from the arena's starts, in their order."""

    method: str
    controller: Controller
    learning_curve: np.ndarray = field(default_factory=lambda: np.zeros(0))
    ideal: list[float] = field(default_factory=list)
    on_rig: list[float] = field(default_factory=list)
    """Only feedback is played on the rig."""
    settled: float = -np.inf
    """The first return, with little weight on the transient, which varies most with the start."""

    def afresh(self) -> "Entrant":
        """For another arena."""
        return Entrant(self.method, self.controller, self.learning_curve)


def _essentials(episode: Episode) -> Episode:
    """What a search needs to scale the readings, and to carry an operator's context on."""
    return episode.replace(info={"diverged": episode.diverged[None]}, memory=episode.memory[0])


@dataclass(eq=False)
class Arena:
    """One task, with the starts that choices are made from.

    Attributes:
        starts: (starts,) keys, of which the first few should lie far apart.
        cost: Of an episode here, in those of the budget.
        counts_rig: Whether controllers learn on the rig too, and are ranked by what they keep there.
    """

    env: Env
    params: Params
    starts: PRNGKeyArray
    rig: Rig
    budget: Budget
    cost: float = 1.0
    counts_rig: bool = True
    may_waive_rig: bool = False

    def __post_init__(self) -> None:
        self.width = episodes_at_once(self.env, self.params)
        self.lanes = max(2, self.width)
        """How many learn side by side. It does not follow a CPU's cores, so that no result does."""
        self._scorer = Scorer(self.env, self.params, None, Partial(_essentials), max(self.width, self.env.batch_width))
        self._rated: dict[Entrant, None] = {}
        self._variances: list[float] = []
        self.off = Entrant("uncontrolled", baselines.no_control(self.env, self.params))
        space = self.env.action_space(self.params)
        self.blank: Any = self.off.controller
        """Open-loop control runs in its program."""
        if isinstance(space, Box):
            self.blank = Residual.silent(jax.random.key(0), len(self.rig.noise), space)

    def spend(self, episodes: float) -> None:
        self.budget.spend(episodes * self.cost)

    def play(self, starts: PRNGKeyArray, controllers: Sequence[Controller], rigs: Sequence[Rig] = ()) -> list[Score]:
        """Each controller's score, by default on an ideal rig. Those of one kind run side by side."""
        rigs = rigs or [self.rig.scaled(False)] * len(controllers)
        rows = [OnRig(self._switched(controller), rig) for controller, rig in zip(controllers, rigs, strict=True)]
        kinds: dict[Any, list[int]] = {}
        for number, row in enumerate(rows):
            kinds.setdefault(jax.tree.structure(row), []).append(number)
        scores: dict[int, Score] = {}
        for numbers in kinds.values():
            batch = stacked([rows[number] for number in numbers])
            found = self._scorer.compare(starts, {"": batch}, [""], self.spend)[""]
            scores |= {number: take(found, row) for row, number in enumerate(numbers)}
        return [scores[number] for number in range(len(rows))]

    def _switched(self, controller: Any) -> Switched:
        acts = not is_open_loop(controller)
        actions = schedule(self.env, self.params, self.off.controller if acts else controller)
        return Switched(controller.replace(interface=None) if acts else self.blank, np.array(acts), actions)

    def rate(self, entrants: Sequence[Entrant], starts: int) -> None:
        """Play each from as many of the first so many starts as it has not had."""
        self._rated |= dict.fromkeys(entrants)
        ideal = self.rig.scaled(False)
        for number in range(min(starts, len(self.starts))):
            due = [each for each in dict.fromkeys(entrants) if len(each.ideal) == number]
            games = [(each, ideal) for each in due]
            if self.counts_rig and not self.rig.is_ideal:
                games += [(each, self.rig) for each in due if not is_open_loop(each.controller)]
            start = take(self.starts, np.array([number]))
            scores = self.play(start, [each.controller for each, _ in games], [rig for _, rig in games])
            for (entrant, rig), score in zip(games, scores, strict=True):
                (entrant.ideal if rig is ideal else entrant.on_rig).append(float(score.returns[0]))
                if number == 0 and rig is ideal:
                    entrant.settled = _settled(score)

    def gain(self, entrant: Entrant, starts: int | None = None, counts_rig: bool = True) -> float:
        """What it is ranked by: its mean gain over no control, from the first so many starts or all that it has had.

        An episode that diverged gives minus infinity.
        """
        ideal = np.array(entrant.ideal[:starts])
        # A plant that is unstable without control has no return to gain over.
        off = np.nan_to_num(self.off.ideal[: len(ideal)]).mean()
        gain = ideal.mean() - off
        if entrant.on_rig and counts_rig and self.counts_rig:
            on_rig = np.mean(entrant.on_rig[:starts]) - off
            gain = np.minimum(gain, max(on_rig, on_rig / KEPT_ON_RIG))
        return float(gain) if np.isfinite(gain) else -np.inf

    def size(self, entrant: Entrant) -> float:
        """Of its gain, as a scale for differences. It is zero if it diverged."""
        return float(abs(np.nan_to_num(self.gain(entrant), neginf=0)))

    def ranked(self, entrants: Sequence[Entrant]) -> list[Entrant]:
        """The best first, by the starts that all have had. Equals keep their order."""
        starts = min((len(entrant.ideal) for entrant in entrants), default=0)
        return sorted(dict.fromkeys(entrants), key=lambda entrant: -self.gain(entrant, starts))

    def lead(self, first: Entrant, second: Entrant) -> float:
        """How far the first is ahead, from the starts that both have had."""
        starts = min(len(first.ideal), len(second.ideal))
        gains = self.gain(first, starts), self.gain(second, starts)
        return 0.0 if gains[0] == gains[1] else gains[0] - gains[1]

    @property
    def is_chaotic(self) -> bool:
        """Whether the difference between two good controllers varies much from one start to the next."""
        gains = [self.gain(entrant) for entrant in self._rated if len(entrant.ideal) > 1]
        return bool(self._variances) and bool(self._deviation > _CHAOS * max(gains))

    @property
    def _deviation(self) -> float:
        """Of the difference between two contenders' returns from one start, pooled over the latest pairs."""
        return float(np.sqrt(np.mean(self._variances[-_POOLED:]))) if self._variances else np.inf

    def playoff(self, entrants: Sequence[Entrant], most_starts: int, least_starts: int = 1) -> list[Entrant]:
        """Rank them. Those that may yet be clearly the best get more starts, as they must where the flow is chaotic."""
        contenders = list(dict.fromkeys(entrants))
        beaten: list[Entrant] = []
        for starts in range(1, min(most_starts, len(self.starts)) + 1):
            self.rate([self.off, *contenders], starts)
            leader, *others = self.ranked(contenders)
            if starts > 1:
                differences = np.reshape(
                    [np.subtract(leader.ideal[:starts], each.ideal[:starts]) for each in others], (-1, starts)
                )
                self._variances += [variance for variance in differences.var(axis=1, ddof=1) if np.isfinite(variance)]
            if starts >= least_starts:
                doubt = _DOUBT * self._deviation / np.sqrt(starts) - _PRECISION * self.size(leader)
                beaten = [each for each in others if not self.lead(leader, each) < doubt] + beaten
                contenders = [each for each in contenders if each not in beaten]
            # Another start is played with and without the rig.
            if len(contenders) == 1 or self.budget.spent + 2 * len(contenders) * self.cost > self.budget.total:
                break
        return self.ranked(contenders) + beaten

    def reconsider_rig(self) -> None:
        """Stop counting the rig, if that is allowed and all that tolerates it gains far less than what does not."""
        if self.may_waive_rig and self.counts_rig:
            tried = [entrant for entrant in self._rated if entrant.on_rig]
            doubts = [self._deviation / np.sqrt(len(entrant.ideal)) if self._variances else 0 for entrant in tried]
            ideal = (self.gain(each, counts_rig=False) - doubt for each, doubt in zip(tried, doubts, strict=True))
            self.counts_rig = max(map(self.gain, self._rated)) >= _WORTH_THE_RIG * max(ideal, default=-np.inf)


def _settled(score: Score) -> float:
    weights = np.minimum(np.linspace(0, 1, score.episodes.rewards.shape[-1] + 1)[1:] / _TRANSIENT, 1)
    return -np.inf if score.diverged else float(score.episodes.rewards[0] @ weights)


def stacked(rows: Sequence[Any]) -> Any:
    """Pytrees on a leading axis, on the host and in JAX's precision."""

    def stack(*leaves: Any) -> np.ndarray:
        joined = np.stack(leaves)
        return joined.astype(jnp.result_type(joined))

    return jax.tree.map(stack, *rows)
