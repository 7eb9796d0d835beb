"""Running a learnt controller again, in closed loop, on another solver or grid."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import PRNGKeyArray

from afcjax.agents import Controller, Episode, baselines
from afcjax.core.evaluation import STARTS, evaluate
from afcjax.core.scores import Score
from afcjax.runs import Progress, counter, silent, store, take
from afcjax.runs.settings import require_count
from afcjax.workflows import problems
from afcjax.workflows.controllers import controller_for_seed
from afcjax.workflows.problems import Problem, Source
from afcjax.workflows.scores import OPENFOAM_STARTS, labelled

_LABELS = {"uncontrolled": "Uncontrolled", "controlled": "Controlled"}


class Replay(NamedTuple):
    title: str
    scores: dict[str, Score]
    """For `uncontrolled` and `controlled`."""
    original: dict[str, Score]
    """The same, on the problem that the controller was learnt on; empty if the run cannot state that."""

    @property
    def gain_kept(self) -> float:
        """The share of its gain in return over no control that the controller keeps."""
        if not self.original:
            return np.nan
        now, before = (each["controlled"].gain(each["uncontrolled"]).mean for each in self[1:])
        return now / before if before else np.nan


def replay(
    run: store.Location,
    *,
    problem: Source | None = None,
    starts: int | None = None,
    seed: int = 0,
    out: store.Location | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Replay:
    """Score the controller in a folder from `control` or `train`, beside no control, from several start phases.

    Args:
        problem: One to run in place of the run's own, as for `control`. A run on your own class needs it.
        starts: How many: by default 8, or 3 on OpenFOAM.
        seed: Which of `train`'s controllers to run, counted from zero. It also draws the start phases.
        out: A new folder for the first controlled episode, as an OpenFOAM case that opens in ParaView.
        options: Passed to `make`, over the run's own: `solver` and `resolution` above all. An option that held your
            own function, such as `reward`, must be passed again.

    Returns:
        The scores here and as learnt, each with its forces and energy if the problem names them.

    Raises:
        ValueError: Naming a fault of the input, or if the flow diverged throughout.
    """
    if starts is not None:
        require_count("starts", starts)
    key = problems.key_from(seed)
    controller = controller_for_seed(run, seed)
    wanted = problems.problem_of(run, problem, options)
    learnt = problems.as_learnt(run, options)
    controller.require_fit(wanted.env, wanted.params)
    problems.require_case_folder(wanted, out)
    is_slow = any(problems.writes_cases(each.env, each.params) for each in (wanted, learnt) if each)
    starts = starts or (OPENFOAM_STARTS if is_slow else STARTS)
    advance = counter(progress, "Replaying", 2 * starts + 1)
    scores = _scores(key, wanted, controller, starts, advance, keeps_states=out is not None)
    if out is not None:
        controlled = scores["controlled"]
        if controlled.diverged == starts:
            raise ValueError("the flow diverged in every controlled episode, so there is no case to write")
        problems.export_case(wanted, take(controlled.episodes, np.isnan(controlled.returns).argmin()), out, progress)
    if learnt is None:
        return Replay(wanted.title, scores, {})
    if problem is None and options.keys() <= problems.users_options(run).keys():
        return Replay(wanted.title, scores, scores)
    advance = counter(progress, "Scoring as learnt", 2 * starts + 1)
    return Replay(wanted.title, scores, _scores(key, learnt, controller, starts, advance))


def _whole(state: Any) -> Any:
    return state


def _last_state(episode: Episode) -> Any:
    return take(episode.recorded, -1)


def _scores(
    key: PRNGKeyArray,
    problem: Problem,
    controller: Controller,
    starts: int,
    advance: Callable[[int], None],
    keeps_states: bool = False,
) -> dict[str, Score]:
    env = problem.env
    params = env.prepare(problem.params)
    advance(1)
    rivals = {"uncontrolled": baselines.no_control(env, params), "controlled": controller}
    recording: dict[str, Any] = {"record": _whole, "keep": _last_state} if keeps_states else {}
    return labelled(evaluate(key, env, params, rivals, starts, on_done=advance, **recording), _LABELS)
