"""From scored episodes to what the pages and the CSV show."""

from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.tree_util import Partial

import afcjax
from afcjax.core.env import Env, Params, State
from afcjax.core.episodes import Episode
from afcjax.core.spaces import Discrete
from afcjax.geometry import Airfoil
from afcjax.runs import take
from afcjax.snapshot import Snapshot
from afcjax.workflows.problems import writes_cases

if TYPE_CHECKING:
    from afcjax.core.scores import Score
    from afcjax.report import Case, ControlReport, DesignCase

_MOST_FRAMES = 100


def filming(env: Env, params: Params) -> tuple[Partial | None, Partial]:
    """The `record` and the `keep` of `evaluate` that give `control_report` its episodes."""
    # OpenFOAM would run the episode again for every frame.
    return None if writes_cases(env, params) else Partial(_vorticity, env, params), Partial(_filmed, env, params)


def averaging(env: Env, params: Params) -> tuple[Partial, Partial]:
    """The `record` and the `keep` of `evaluate` that give `design_case` its episodes."""
    return Partial(_pressure_and_velocity, env, params), Partial(_averaged, env, params)


def _frame(names: tuple[str, ...], env: Env, params: Params, state: State) -> Snapshot | None:
    """A snapshot with only these fields, so that the others are not computed, and without the cells, which stay."""
    if (snapshot := env.snapshot(state, params)) is None:
        return None
    return snapshot._replace(
        cells=None, fields={name: snapshot.fields[name] for name in names if name in snapshot.fields}
    )


_vorticity = partial(_frame, ("vorticity",))
_pressure_and_velocity = partial(_frame, ("pressure", "u", "v"))


def _keeping(env: Env, params: Params, episode: Episode, recorded: Snapshot | None) -> Episode:
    if recorded is not None and (start := env.snapshot(env.reset(jax.random.key(0), params)[1], params)):
        recorded = recorded._replace(cells=start.cells)
    return episode.replace(recorded=recorded)


def _frames(env: Env) -> slice:
    """The steps that are animated."""
    stride = -(-env.episode_steps // _MOST_FRAMES)
    return slice(stride - 1, None, stride)


def _filmed(env: Env, params: Params, episode: Episode) -> Episode:
    return _keeping(env, params, episode, jax.tree.map(lambda leaf: leaf[_frames(env)], episode.recorded))


def _averaged(env: Env, params: Params, episode: Episode) -> Episode:
    last = take(episode.recorded, -1)
    means = {name: values.mean(axis=0) for name, values in episode.recorded.fields.items()}
    return _keeping(env, params, episode.replace(memory=None), last._replace(fields=means))


def _case(score: "Score", env: Env, params: Params) -> "Case":
    """The histories are of the first episode that did not diverge, if there is one."""
    episode = take(score.episodes, int(np.argmin(score.episodes.diverged)))
    steps = int(episode.running.sum())
    info = {name: values[:steps] for name, values in episode.info.items() if isinstance(values, np.ndarray)}
    time = env.action_time * np.arange(1, env.episode_steps + 1)
    actions = info["jets"] if "jets" in info else _effects(env, params, episode.actions)[:steps]
    frame_times = time[: steps - int(episode.diverged)][_frames(env)]
    film = episode.recorded
    if film is not None:
        film = take(film._replace(cells=None), slice(len(frame_times)))._replace(cells=film.cells)
    wall_pressure = score.episodes.info.get("wall_pressure")
    return afcjax.report.Case(
        score=score,
        time=time[:steps],
        rewards=episode.rewards[:steps],
        actions=np.reshape(actions, (steps, -1)),
        histories={name: values for name, values in info.items() if values.ndim == 1 and values.dtype.kind in "fi"},
        surface_cp=None if wall_pressure is None else np.average(wall_pressure[score.episodes.running], axis=0),
        film=film if len(frame_times) else None,
        frame_times=frame_times,
        diverged_at=time[steps - 1] if episode.diverged else np.inf,
    )


def _effects(env: Env, params: Params, actions: Any) -> np.ndarray:
    return np.asarray(jax.vmap(partial(env.effect, params))(actions))


def _action_limit(env: Env, params: Params, cases: dict[str, "Case"]) -> float:
    """The largest level that was applied, or that full actions of alternating sign apply: they need no balancing."""
    space = env.action_space(params)
    levels = [case.actions.ravel() for case in cases.values()]
    if not isinstance(space, Discrete):
        is_odd = np.arange(np.prod(space.shape, dtype=int)).reshape(space.shape) % 2
        levels.append(np.ravel(env.effect(params, np.where(is_odd, space.low, space.high).astype(np.float32))))
    sizes = abs(np.concatenate(levels))
    # Where every level is zero, any scale will do.
    return float(sizes[np.isfinite(sizes)].max(initial=0)) or 1.0


def settings(env: Env, params: Params, seed: int) -> dict[str, str]:
    """The rows of a page's table of settings."""
    words = env.in_words(params)
    episode = words.get("Episode", f"{env.episode_steps} steps")
    return words | {"Episode": episode, "Seed": str(seed), "afcjax": afcjax.__version__}


def design_settings(env: Env, params: Params, space: Any, check: str, seed: int) -> dict[str, str]:
    """`check` is the grid that the designs were scored on, in words."""
    return {
        "Variables": f"{len(space.baseline)} CST weights",
        "Thickness": "{:.1%} to {:.1%}".format(*space.thickness),
        "Camber": "{:.1%} to {:.1%}".format(*space.camber),
        "Check": check,
        **settings(env, params, seed),
    }


def design_case(score: "Score", foil: Airfoil) -> "DesignCase":
    """From a score whose episodes were kept by `averaging`."""
    flows = score.episodes.recorded
    flow = take(flows, 0)._replace(fields={name: values.mean(axis=0) for name, values in flows.fields.items()})
    surface_cp = score.episodes.info["wall_pressure"].mean(axis=(0, 1))
    return afcjax.report.DesignCase(score, foil.thickness, foil.camber, foil.coordinates @ [1, 1j], flow, surface_cp)


def control_report(
    title: str,
    method: str,
    notes: list[str],
    seed: int,
    env: Env,
    params: Params,
    learning_curve: np.ndarray,
    scores: dict[str, "Score"],
    constant_action: np.ndarray,
) -> "ControlReport":
    """From labelled scores, by the roles of `ControlReport`, whose episodes were kept by `filming`."""
    cases = {role: _case(score, env, params) for role, score in scores.items()}
    return afcjax.report.ControlReport(
        title=title,
        method=method,
        notes=tuple(notes),
        settings=settings(env, params, seed),
        learning_curve=learning_curve,
        uncontrolled=cases["uncontrolled"],
        constant=cases["constant"],
        periodic=cases.get("periodic"),
        controlled=cases["controlled"],
        constant_action=np.ravel(constant_action),
        action_limit=_action_limit(env, params, cases),
        has_jets="jets" in scores["controlled"].episodes.info,
    )
