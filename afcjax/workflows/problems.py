"""From what a user names to an environment, and storing it with a run."""

import dataclasses
import logging
import os
import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from afcjax import envs, geometry
from afcjax.core import registry
from afcjax.envs import Env, FlowEnv, Params, hardware, problem_files, rewards
from afcjax.envs.identity import identity, plain_options
from afcjax.envs.params import DERIVED, plain
from afcjax.runs import Progress, counter, folders, store

PAGE = "report.html"
PROBLEM_FILE = "problem.toml"
_KIND = _FOLDER = "problem"

_log = logging.getLogger(__name__)

Section = str | os.PathLike[str] | geometry.Airfoil
Source = Section | tuple[Env, Params]
"""`(env, params)`, a problem's name or file, or a section for the problem `airfoil`."""


class Problem(NamedTuple):
    title: str
    env: Any
    params: Params
    """They may be unprepared."""


def named(source: Section) -> tuple[Any, dict[str, Any]]:
    """The name or file to pass to `build`, and the option that a section stands for."""
    if isinstance(source, str):
        name = next((name for name in registry.PROBLEMS if name.lower() == source.lower()), None)
        if name is not None:
            return name, {}
    if problem_files.is_problem_file(source):
        return source, {}
    try:
        return "airfoil", {"airfoil": geometry.load(source)}
    except (ValueError, OSError) as error:
        if isinstance(source, str) and re.fullmatch(r"[A-Za-z_-]+", source) and not Path(source).exists():
            raise ValueError(
                f"{error}; nor is it one of the problems {', '.join(registry.standalone_names())}"
            ) from None
        raise


def problem_from(source: Source, options: Mapping[str, Any]) -> Problem:
    """The problem that a workflow is given, with the options of `make`."""
    if isinstance(source, tuple | list):
        if len(source) != 2:
            raise ValueError("a problem must be given as (env, params)")
        if options:
            raise ValueError(f"{min(options)} is an option of make: with (env, params), set it where they are made")
        env, params = envs.as_env(*source), source[1]
        env.check(params)
    else:
        name, section = named(source)
        env, params = envs.build(name, **section | dict(options))
    return Problem(_title(env, params), env, params)


def _innermost(env: Env, params: Params) -> tuple[Env, Params]:
    while isinstance(env, envs.Wrapper):
        params = env.inner(params)
        env = env.env
    return env, params


def _title(env: Env, params: Params) -> str:
    inner = _innermost(env, params)[0]
    if registered := env.recipe.get("registered") or inner.recipe.get("registered"):
        return str(registered["name"])
    foil = section_of(env, params)
    return str(inner.recipe.get("name", type(inner).__name__)).capitalize() if foil is None else foil.name


def name_of(env: Env, params: Params) -> str:
    """Of the built-in problem that an environment was made from, within any wrappers; or else empty."""
    return str(_innermost(env, params)[0].recipe.get("name", ""))


def is_dimensionless(env: Env, params: Params) -> bool:
    """Whether a problem is a built-in one, whose readings have no units."""
    inner = _innermost(env, params)[0]
    return isinstance(inner, FlowEnv) and name_of(env, params) not in ("", "openfoam")


def reward_weights(env: Env, params: Params) -> dict[str, float]:
    """The settings of a flow's reward that are named as weights and are not zero."""
    inner, task = _innermost(env, params)
    if not isinstance(inner, FlowEnv) or task is not params:
        return {}
    weights = {name: float(getattr(params, name)) for name in rewards.settings_of(inner.reward) if "weight" in name}
    return {name: weight for name, weight in weights.items() if weight}


def section_of(env: Env, params: Params) -> geometry.Airfoil | None:
    """The section that a task's flow passes, if it has one."""
    env, params = _innermost(env, params)
    made_with = env.recipe.get("task", {}).get("airfoil")
    if made_with is None or not isinstance(env, FlowEnv):
        return None
    if np.allclose(params.mesh.wall, env.task().mesh.wall, atol=1e-6):
        return made_with
    # The params are from `env.task` for another section. The wall's nodes stop just short of the trailing edge.
    wall = np.concatenate([[1], np.asarray(params.mesh.wall, complex), [1]])
    return geometry.from_coordinates(np.column_stack([wall.real, wall.imag]), "Section")


def options_of(problem: Problem) -> dict[str, Any] | None:
    """The arguments of `build` that state a problem, but for its section; None if it takes a user's class to do so."""
    env, wrappers = (problem.env, []) if problem.env.recipe else hardware.unwrapped(problem.env)
    if "registered" not in env.recipe and "environment_fields" in identity(env):
        return None
    options = envs.options_of(env.recipe, env.episode_steps)
    options.pop("airfoil", None)
    if isinstance(env, FlowEnv):
        as_made = plain(env.task().numbers())
        present = plain(problem.params.numbers())
        options |= {name: value for name, value in present.items() if name not in DERIVED and value != as_made[name]}
    return options | ({"wrappers": wrappers} if wrappers else {})


def on_section(problem: Problem, foil: geometry.Airfoil) -> Problem:
    """A flow past a section, moved to another. Its `env.task` keeps every number that the params have now."""
    _, env, params = problem
    if isinstance(env, FlowEnv):
        recipe = {name: value for name, value in env.recipe.items() if name != "registered"}
        env = dataclasses.replace(env, recipe=recipe)
    if not isinstance(env, FlowEnv) or (options := options_of(problem._replace(env=env))) is None:
        raise ValueError("only a problem as make gives it, with no wrapper or class of your own, takes other sections")
    numbers = {name: value for name, value in options.items() if name in params.numbers()}
    recipe |= {"settings": recipe["settings"] | numbers, "task": recipe["task"] | numbers | {"airfoil": foil}}
    env = dataclasses.replace(env, recipe=recipe)
    return Problem(foil.name, env, env.task())


def save_problem(run: Path, problem: Problem) -> None:
    """Store a run's problem in its folder, so that it needs none of the user's files to be set up again.

    `problem.toml` states the same problem for any command, unless it takes a user's class to do so.
    """
    if folders.exists(run / _FOLDER):
        return
    options = plain_options(options_of(problem))
    foil = section_of(problem.env, problem.params)
    registered = _innermost(problem.env, problem.params)[0].recipe.get("registered") or problem.env.recipe.get(
        "registered"
    )
    if registered and "airfoil" not in registered:
        # The user's own function chooses the section.
        foil = None
    if options is not None:
        with folders.replacing_in(run) as draft:
            problem_files.write(options, foil, draft / PROBLEM_FILE)
    settings = identity(problem.env) | {"title": foil and foil.name, "options": options}
    store.save(run / _FOLDER, _KIND, settings, {"coordinates": foil.coordinates if foil else 0})


def load_problem(run: store.Location, changes: Mapping[str, Any]) -> Problem:
    """A run's problem with some of its options changed, among which must be any that held a user's function."""
    if not (Path(run) / _FOLDER).is_dir():
        raise ValueError(f"{run} is not a folder from control, optimize or train")
    settings, arrays = store.load(Path(run) / _FOLDER, _KIND)
    # Format 1 has the recipe alone.
    options = (
        settings["options"]
        if "options" in settings
        else envs.options_of(settings["environment"], settings["episode_steps"])
    )
    if options is None:
        raise ValueError(f"{run} was run on an environment of your own: pass it again, as problem=(env, params)")
    if changes.get("solver") == "native":
        options.pop("development_time", None)
    if settings["title"] is not None:
        options["airfoil"] = geometry.from_coordinates(arrays["coordinates"], settings["title"])
    return problem_from(envs.build(**options | dict(changes)), {})


def problem_of(run: store.Location, source: Source | None, options: Mapping[str, Any]) -> Problem:
    """The problem that is given, or else the run's own."""
    return load_problem(run, options) if source is None else problem_from(source, options)


def _stored_options(run: store.Location) -> dict[str, Any] | None:
    """None if the run cannot state its problem. Format 1 has none either, but has a recipe."""
    folder = Path(run) / _FOLDER
    return store.read_settings(folder, _KIND).get("options", {}) if folder.is_dir() else None


def users_options(run: store.Location) -> dict[str, Any]:
    """The stored options of a run that stand for a user's function."""
    stored = _stored_options(run) or {}
    return {name: value for name, value in stored.items() if problem_files.missing_function(value)}


def as_learnt(run: store.Location, options: Mapping[str, Any]) -> Problem | None:
    """A run's problem unchanged, with its user's functions taken from these options; None if they do not suffice."""
    stored = _stored_options(run)
    needed = users_options(run)
    if stored is None or stored.get("name", "airfoil") not in registry.PROBLEMS or needed.keys() - options.keys():
        return None
    for name, value in needed.items():
        if plain_options(options[name]) != value:
            _log.warning(f"This {name} differs from the one that the controller was learnt with.")
    return load_problem(run, {name: options[name] for name in needed})


def writes_cases(env: Env, params: Params) -> bool:
    """Whether a problem runs on OpenFOAM."""
    inner = _innermost(env, params)[0]
    return isinstance(inner, FlowEnv) and inner.solver.writes_cases


def require_case_folder(problem: Problem, out: store.Location | None) -> None:
    """Refuse, before any work, to write a case that there will not be, or where it cannot go."""
    if out is not None:
        if not writes_cases(problem.env, problem.params):
            raise ValueError("out is for an OpenFOAM case, so it needs the solver 'openfoam'")
        folders.require_new(out)


def export_case(problem: Problem, state: Any, out: store.Location, progress: Progress) -> None:
    env: Any = _innermost(problem.env, problem.params)[0]
    written = counter(progress, "Writing the case", 1)
    with folders.new_folder(out) as draft:
        env.export(state, draft / "case")
        for part in list((draft / "case").iterdir()):
            part.rename(draft / part.name)
        (draft / "case").rmdir()
    written(1)


def stem_of(source: Source, title: str) -> str:
    """The name that a problem was given by, or else its title, fit to begin a folder's."""
    name = Path(source).stem if isinstance(source, str | os.PathLike) else title
    return re.sub(r"\W+", "-", name)[:60].strip("-") or "airfoil"


def unused_folder(name: str) -> Path:
    """This name, numbered if it is taken."""
    candidates = (Path(f"{name}{f'-{number}' if number > 1 else ''}") for number in count(1))
    return next(folder for folder in candidates if not folder.exists())


def key_from(seed: int) -> PRNGKeyArray:
    if not 0 <= seed < 2**32:
        raise ValueError(f"seed must lie between 0 and {2**32 - 1}")
    return jax.random.key(seed)
