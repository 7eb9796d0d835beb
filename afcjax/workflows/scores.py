"""What the jobs do with scores: keep them for resuming, and set them beside no control."""

from collections.abc import Callable, Mapping

from flax.serialization import to_state_dict

from afcjax.core.scores import Estimate, Score
from afcjax.runs.stages import Stages

_GAINS = {"gain": "return", "gain_net_of_power": "return_net_of_power"}


def estimates(score: Score, baseline: Score | None) -> dict[str, Estimate]:
    """Each of a score's figures, and its `gain` over a baseline, also net of power if the problem names that."""
    found = {name: score.estimate(name) for name in score.values}
    gains = {gain: name for gain, name in _GAINS.items() if baseline and name in found and name in baseline.values}
    return found | {gain: score.gain(baseline, name) for gain, name in gains.items() if baseline}


def labelled(scores: Mapping[str, Score], labels: Mapping[str, str]) -> dict[str, Score]:
    """The scores under their labels, if each has an episode to show."""
    for role, score in scores.items():
        if score.diverged == score.returns.size:
            raise ValueError(f"the flow diverged in every episode of the case '{labels[role]}'; try a finer resolution")
    return {role: score.replace(label=labels[role]) for role, score in scores.items()}


def kept(stages: Stages, name: str, work: Callable[[], Score]) -> Score:
    """A score that is worked out once in a job's folder."""

    def arrays() -> dict:
        return {field: value for field, value in to_state_dict(work()).items() if value is not None}

    return Score(**stages.run(f"{name}-score", arrays))
