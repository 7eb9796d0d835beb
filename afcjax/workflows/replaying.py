"""Running a learnt controller again, in closed loop, on another solver or grid."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from afcjax.agents import Controller, Episode, baselines, rollout, spread_starts
from afcjax.envs.body import BodyEnv
from afcjax.runs import Progress, counter, silent, spread, store, take
from afcjax.runs.settings import require_count
from afcjax.workflows.controllers import controller_for_seed
from afcjax.workflows.problems import Problem, export_case, key_from, load_problem, require_case_folder
from afcjax.workflows.scores import Score, score


class Replay(NamedTuple):
    title: str
    scores: dict[str, Score]
    """For `uncontrolled` and `controlled`."""
    original: dict[str, Score]
    """The same, on the solver and grid that the controller was learnt on."""

    @property
    def gain_kept(self) -> float:
        """The share of its gain in return over no control that the controller keeps."""
        now, before = (each["controlled"].mean_return - each["uncontrolled"].mean_return for each in self[1:])
        return now / before if before else np.nan


def replay(
    run: store.Location,
    *,
    starts: int = 3,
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
    scores, state = _scores(key, wanted, controller, starts, counter(progress, "Replaying", 2 * starts + 1))
    if out is not None:
        export_case(wanted.env, state, out, progress)
    if not options:
        return Replay(wanted.title, scores, scores)
    original, _ = _scores(key, learnt, controller, starts, counter(progress, "Scoring as learnt", 2 * starts + 1))
    return Replay(wanted.title, scores, original)


def _whole(state: Any) -> Any:
    return state


def _episode(env: BodyEnv, params: Any, controller: Controller, item: tuple[PRNGKeyArray, Array]) -> Episode:
    episode = rollout(item[0], env, params, baselines.Switched(controller, item[1]), record=_whole)
    return episode.replace(recorded=take(episode.recorded, -1), memory=None)


def _scores(
    key: PRNGKeyArray, problem: Problem, controller: Controller, starts: int, advance: Callable[[int], None]
) -> tuple[dict[str, Score], Any]:
    """The scores, and the state at the end of the first controlled episode that did not diverge."""
    env, params = problem.env, problem.env.prepare(problem.params)
    env.check(params)
    advance(1)
    on, start = np.indices((2, starts)).reshape(2, -1)
    items = spread_starts(key, env, params, starts)[start], on > 0
    episodes = spread(Partial(_episode, env, params, controller), items, advance, env.batch_width)
    free, controlled = take(episodes, on == 0), take(episodes, on == 1)
    scores = {
        "uncontrolled": score("Uncontrolled", env, params, free),
        "controlled": score("Controlled", env, params, controlled),
    }
    return scores, take(controlled.recorded, np.argmin(controlled.diverged))
