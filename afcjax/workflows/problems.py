"""From what a user names to an environment, and storing it with a run."""

import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jaxtyping import PRNGKeyArray

from afcjax import envs, geometry
from afcjax.envs.body import BodyEnv
from afcjax.envs.identity import identity
from afcjax.envs.section import Section
from afcjax.runs import Progress, counter, folders, store

PAGE = "report.html"
ON_SECTIONS = "airfoil", "synthetic-jet"
_KIND = _FOLDER = "problem"


class Problem(NamedTuple):
    title: str
    env: BodyEnv
    params: Any
    """Unprepared."""


def section_of(body: Section) -> geometry.Airfoil | None:
    """The section of a coordinate file or a NACA name, or None for "cylinder"."""
    return None if isinstance(body, str) and body.lower() == "cylinder" else geometry.load(body)


def problem(foil: geometry.Airfoil | None, options: Mapping[str, Any], name: str = "airfoil") -> Problem:
    """The flow past a section, or with none past the cylinder."""
    if foil is None:
        return Problem("Cylinder", *envs.build("cylinder", **options))
    return Problem(foil.name, *envs.build(name, airfoil=foil, **options))


def save_problem(run: Path, env: envs.Env, foil: geometry.Airfoil | None) -> None:
    """Store a run's problem in its folder, so that it needs none of the user's files to be set up again."""
    settings = identity(env) | {"title": foil and foil.name}
    if not folders.exists(run / _FOLDER):
        store.save(run / _FOLDER, _KIND, settings, {"coordinates": foil.coordinates if foil else 0})


def load_problem(run: store.Location, changes: Mapping[str, Any]) -> Problem:
    """A run's flow problem, with some of its options changed."""
    if not (Path(run) / _FOLDER).is_dir():
        raise ValueError(f"{run} is not a folder from control, optimize or train")
    settings, arrays = store.load(Path(run) / _FOLDER, _KIND)
    options = envs.options_of(settings["environment"], settings["episode_steps"])
    if (name := options.pop("name")) not in (*ON_SECTIONS, "cylinder"):
        raise ValueError(f"{run} is a run on {name}, which has no other solver or grid")
    if changes.get("solver") == "native":
        options.pop("development_time", None)
    foil = geometry.from_coordinates(arrays["coordinates"], settings["title"]) if name in ON_SECTIONS else None
    return problem(foil, options | dict(changes), name)


def require_case_folder(env: envs.Env, out: store.Location | None) -> None:
    """Refuse, before any work, to write a case that there will not be, or where it cannot go."""
    if out is not None:
        if not hasattr(env, "export"):
            raise ValueError("out is for an OpenFOAM case, so it needs the solver 'openfoam'")
        folders.require_new(out)


def export_case(env: Any, state: Any, out: store.Location, progress: Progress) -> None:
    written = counter(progress, "Writing the case", 1)
    with folders.new_folder(out) as draft:
        env.export(state, draft / "case")
        for part in list((draft / "case").iterdir()):
            part.rename(draft / part.name)
        (draft / "case").rmdir()
    written(1)


def stem_of(airfoil: Section) -> str:
    """A section's name, fit to begin a folder's."""
    name = airfoil.name if isinstance(airfoil, geometry.Airfoil) else Path(airfoil).stem
    return re.sub(r"\W+", "-", name)[:60].strip("-") or "airfoil"


def unused_folder(name: str) -> Path:
    """This name, numbered if it is taken."""
    candidates = (Path(f"{name}{f'-{number}' if number > 1 else ''}") for number in count(1))
    return next(folder for folder in candidates if not folder.exists())


def key_from(seed: int) -> PRNGKeyArray:
    if not 0 <= seed < 2**32:
        raise ValueError(f"seed must lie between 0 and {2**32 - 1}")
    return jax.random.key(seed)
