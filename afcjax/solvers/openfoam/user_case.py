"""Taking in a user's case. Their folder is only read: all work is done on a copy."""

import dataclasses
import math
import numbers
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from afcjax.solvers.openfoam import folders, includes
from afcjax.solvers.openfoam.coupling import FORCE_COLUMNS, Coupling
from afcjax.solvers.openfoam.installation import Settings, run
from afcjax.solvers.openfoam.janitor import janitor
from afcjax.solvers.openfoam.precision import reference_value
from afcjax.solvers.openfoam.survey import Survey, survey

_SETTABLE = "fixedValue", "noSlip"
"""Any other condition would overwrite the velocity that it is given."""

_TANGENTIAL = 1e-3
"""The share of a velocity that may pass through a wall's faces by the rounding of a mesh."""
_TIME_DIGITS = 12
"""A solver restarts at the time that its folder is named for. Were that rounded, a moving mesh would jump."""


class Adopted(NamedTuple):
    case: Path
    coupling: Coupling
    widths: tuple[int, ...]
    """How many numbers each field has at a probe."""
    flow_rates: Float[np.ndarray, " actuators"]
    """Into the fluid, at a command of one."""
    references: dict[str, float]
    """What is subtracted from each field in the readings."""

    @property
    def readings(self) -> int:
        return FORCE_COLUMNS + len(self.coupling.probes) * sum(self.widths)


def _words(kind: str, names: Iterable[str]) -> list[str]:
    """Names that go into a dictionary must be no more than names."""
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][\w.:+-]*", name, re.ASCII):
            raise ValueError(f"{kind} must be plain OpenFOAM names, and {name!r} is not")
    if len(set(names)) < len(names):
        raise ValueError(f"{kind} must not repeat a name")
    return names


def _points(kind: str, values: Any) -> np.ndarray:
    try:
        points = np.array(values, float)
    except (TypeError, ValueError):
        points = np.zeros(0)
    if points.ndim != 2 or points.shape[1] != 3 or not np.isfinite(points).all():
        raise ValueError(f"{kind} must each be three finite numbers")
    return points


def _copy(folder: Path, settings: Settings) -> tuple[Path, Any]:
    """A copy of the case at its latest time without its function objects, and its controlDict's entries."""
    from afcjax.solvers.openfoam import dictionaries

    if not (folder / "system" / "controlDict").is_file():
        raise ValueError(f"{folder} is not an OpenFOAM case: it has no system/controlDict")
    pieces, times = folders.pieces(folder), folders.times(folder)
    if not any(any(piece.glob("constant/polyMesh/points*")) for piece in pieces):
        raise ValueError(f"{folder} has no mesh: run blockMesh, or whatever makes it, first")
    if not times:
        raise ValueError(f"{folder} has no time to start from; if its fields are in 0.orig, copy that to 0")
    if not any(folders.has_velocity(piece / times[-1]) for piece in pieces):
        raise ValueError(f"{folder} has no field U at its latest time, {times[-1]}")
    case = janitor().new_folder()
    folders.clone(folder, case, times[-1:])
    includes.gather(folder, case, settings.installation.environment(folder))
    folders.rename_time(case, times[-1], f"{float(times[-1]):.{_TIME_DIGITS}g}")
    # OpenFOAM resolves its own directives first, which PyFoam cannot read.
    arguments = "-precision", "16", "-expand", "system/controlDict"
    controls = dictionaries.parse(run("foamDictionary", case, *arguments, installation=settings.installation))
    # Function objects could write anywhere. Any that are left came from OpenFOAM's own files.
    if "functions" in controls:
        del controls["functions"]
    controls["timeFormat"] = "general"
    controls["timePrecision"] = _TIME_DIGITS
    dictionaries.write(case / "system" / "controlDict", controls)
    return case, controls


def _require_settable(case: Path, patches: list[str], settings: Settings) -> None:
    summary = run("patchSummary", case, "-expand", ranks=folders.ranks(case), installation=settings.installation)
    kinds = dict(re.findall(r"^\w+\t: (\S+)\n(?:    .*\n)*?    vector\s+U\s+(\S+)$", summary, re.MULTILINE))
    for patch in patches:
        if patch not in kinds:
            raise ValueError(f"the mesh has no patch {patch!r} with a velocity; it has {', '.join(kinds) or 'none'}")
        if kinds[patch] not in _SETTABLE:
            raise ValueError(f"U on the actuator {patch!r} must be {' or '.join(_SETTABLE)}, not {kinds[patch]}")


def _is_tangential(velocities: Float[np.ndarray, "faces 3"], normals: Float[np.ndarray, "faces 3"]) -> bool:
    return bool(np.abs((velocities * normals).sum(axis=1)).max() <= _TANGENTIAL * np.abs(velocities).max())


def _drive(areas: np.ndarray, own: np.ndarray, given: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """A patch's velocities at rest, and what a command of one adds. All are (faces, 3), but `given` is one row."""
    inward = -areas / np.linalg.norm(areas, axis=1, keepdims=True)
    if given is None:
        return own, inward
    added = np.broadcast_to(given, inward.shape)
    if given.any() and _is_tangential(added, inward) and _is_tangential(own, inward):
        # An actuator that slides a wall along itself sets the wall's speed in that direction.
        along = given / np.linalg.norm(given)
        return own - own @ along.T * along, added
    return own, added


def _references(found: Survey, fields: list[str], given: Mapping[str, float]) -> dict[str, float]:
    """Of `p` and each probed field: as given, or else chosen from the field's range."""
    scalars = [field for field in fields if field in found.ranges]
    for field, value in given.items():
        if field not in scalars:
            raise ValueError(f"references must name scalar fields that are probed, and {field!r} is not one")
        if not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise ValueError(f"the reference of {field} must be one finite number")
    chosen = {field: reference_value(*found.ranges.get(field, (0, 0))) for field in ("p", *fields)}
    return chosen | {field: float(value) for field, value in given.items()}


def _offsets(found: Survey, coupling: Coupling, references: dict[str, float]) -> Float[np.ndarray, " readings"]:
    # On a patch that is not closed, the level of the pressure swamps the force as well.
    loads = found.readings[:FORCE_COLUMNS] * bool(references["p"])
    levels = np.repeat([references[field] for field in coupling.fields], len(coupling.probes) * np.array(found.widths))
    return np.concatenate([loads, levels])


def adopt(
    folder: Path,
    solver: str,
    actuators: Sequence[str] | Mapping[str, Any],
    probes: Any,
    fields: Sequence[str],
    forces: Sequence[str],
    steps: int,
    time_step: float | None,
    density: float,
    references: Mapping[str, float],
    settings: Settings,
) -> Adopted:
    """Copy a case, check that it can be driven as asked, and store its coupling with it."""
    patches, fields, forces = _words("actuators", actuators), _words("fields", fields), _words("forces", forces)
    if not patches or not fields:
        raise ValueError("actuators and fields must each hold at least one name")
    directions = dict(actuators) if isinstance(actuators, Mapping) else dict.fromkeys(patches)
    directions = {
        name: way if way is None else _points("the actuators' velocities", [way]) for name, way in directions.items()
    }
    places = _points("probes", probes).tolist()
    case, controls = _copy(folder, settings)
    _require_settable(case, patches, settings)
    step = float(controls["deltaT"] if time_step is None else time_step)
    folders.forget_other_steps(case, step)
    unknown = np.zeros((len(patches), 0, 3))
    coupling = Coupling(
        solver, step, steps, dict.fromkeys(patches, 0), unknown, places, fields, forces, density, folders.ranks(case)
    )
    coupling.save(case)
    found = survey(case, settings)
    drives = {patch: _drive(areas, found.velocities[patch], directions[patch]) for patch, areas in found.areas.items()}
    table = np.array([np.vstack([(patch == name) * added for patch, (_, added) in drives.items()]) for name in patches])
    levels = _references(found, fields, references)
    coupling = dataclasses.replace(
        coupling,
        patches={patch: len(found.areas[patch]) for patch in patches},
        velocities=table,
        rest=np.vstack([rest for rest, _ in drives.values()]),
        offsets=_offsets(found, coupling, levels),
    )
    coupling.save(case)
    flow_rates = -(table * np.vstack(list(found.areas.values()))).sum(axis=(1, 2))
    return Adopted(case, coupling, found.widths, flow_rates, {field: levels[field] for field in fields})
