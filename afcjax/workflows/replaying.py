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
from afcjax.workflows.controllers import controller_for_seed
from afcjax.workflows.problems import Problem, export_case, key_from, load_problem, require_case_folder
from afcjax.workflows.scores import labelled

_LABELS = {"uncontrolled": "Uncontrolled", "controlled": "Controlled"}


class Replay(NamedTuple):
    title: str
    scores: dict[str, Score]
    """For `uncontrolled` and `controlled`."""
    original: dict[str, Score]
    """The same, on the solver and grid that the controller was learnt on."""

    @property
    def gain_kept(self) -> float:
        """The share of its gain in return over no control that the controller keeps."""
        now, before = (each["controlled"].gain(each["uncontrolled"]).mean for each in self[1:])
        return now / before if before else np.nan


def replay(
    run: store.Location,
    *,
    starts: int = STARTS,
    seed: int = 0,
    out: store.Location | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Replay:
    """Score the controller in a folder from `control` or `train`, beside no control, from several start phases.

    Args:
        seed: Which of `train`'s controllers to run, counted from zero. It also draws the start phases.
        out: A new folder for the first controlled episode, as an OpenFOAM case that opens in ParaView.
        options: Passed to `make`, over the run's own: `solver` and `resolution` above all.

    Raises:
        ValueError: Naming a fault of the input, or if the flow diverged throughout.
    """
    require_count("starts", starts)
    key, controller = key_from(seed), controller_for_seed(run, seed)
    wanted, learnt = load_problem(run, options), load_problem(run, {})
    controller.require_fit(wanted.env, wanted.params)
    require_case_folder(wanted.env, out)
    advance = counter(progress, "Replaying", 2 * starts + 1)
    scores = _scores(key, wanted, controller, starts, advance, keeps_states=out is not None)
    if out is not None:
        controlled = scores["controlled"]
        export_case(wanted.env, take(controlled.episodes, np.isnan(controlled.returns).argmin()), out, progress)
    if not options:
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
