"""What the jobs do with scores: set them beside baselines, and keep them for resuming."""

from collections.abc import Callable, Mapping

import numpy as np
from flax.serialization import to_state_dict
from jaxtyping import PRNGKeyArray

from afcjax.agents import Constant, baselines
from afcjax.core.evaluation import Scorer
from afcjax.core.scores import Estimate, Score, merit
from afcjax.runs.stages import Stages

OPENFOAM_STARTS = 3
_GAINS = {"gain": "return", "gain_net_of_power": "return_net_of_power"}


def estimates(score: Score, baseline: Score | None) -> dict[str, Estimate]:
    """Each of a score's figures, and its `gain` over a baseline, also net of power if the problem names that."""
    found = {name: score.estimate(name) for name in score.values}
    if baseline is not None:
        found |= {gain: score.gain(baseline, name) for gain, name in _GAINS.items() if name in score.values}
    return found


def labelled(scores: Mapping[str, Score], labels: Mapping[str, str]) -> dict[str, Score]:
    """The scores under their labels, unless no episode of any has a result."""
    if all(score.diverged == score.returns.size for score in scores.values()):
        raise ValueError("the flow diverged in every episode; try a finer resolution")
    return {role: score.replace(label=labels[role]) for role, score in scores.items()}


def best_constant(start: PRNGKeyArray, scorer: Scorer) -> Constant:
    """Search from a start of the shape (1,), in the program that scores it. An unstable plant still gets one."""

    def returns(actions: np.ndarray) -> np.ndarray:
        scores = scorer.compare(start, {str(number): Constant(action) for number, action in enumerate(actions)})
        return merit(np.array([score.returns for score in scores.values()]))

    return baselines.best_constant(start[0], scorer.env, scorer.params, returns).controller


def kept(stages: Stages, name: str, work: Callable[[], Score]) -> Score:
    """A score that is worked out once in a job's folder."""

    def arrays() -> dict:
        return {field: value for field, value in to_state_dict(work()).items() if value is not None}

    return Score(**stages.run(f"{name}-score", arrays))
