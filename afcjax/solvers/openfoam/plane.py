"""The x-y plane of a 2-D case, as its solver samples it."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from afcjax.snapshot import Snapshot
from afcjax.solvers.openfoam import folders
from afcjax.solvers.openfoam.coupling import VORTICITY
from afcjax.solvers.openfoam.installation import Installation, run
from afcjax.solvers.openfoam.output import read_list

_FIELDS = {"vorticity": ("vorticity", 2), "pressure": ("p", 0), "u": ("U", 0), "v": ("U", 1), "density": ("rho", 0)}
"""OpenFOAM's field and its component, for each of a snapshot's."""


def samplers(case: Path, installation: Installation) -> dict[str, Any]:
    """The function objects that write the plane, halfway through the mesh, whenever the fields are written."""
    report = run("checkMesh", case, "-constant", "-noTopology", ranks=folders.ranks(case), installation=installation)
    if "(non-empty/wedge) directions (1 1 0)" not in report:
        raise ValueError("only a 2-D case in the x-y plane has a snapshot: call env.export(state, folder) for ParaView")
    bounds = re.findall(r"bounding box \(\S+ \S+ (\S+)\) \(\S+ \S+ (\S+)\)", report)[0]
    cut = {"type": "plane", "point": f"(0 0 {sum(map(float, bounds)) / 2})", "normal": "(0 0 1)", "interpolate": True}
    sampler: dict[str, Any] = {"type": "surfaces", "libs": "(sampling)", "writeControl": "writeTime"}
    sampler |= {
        "surfaceFormat": "foam",
        "fields": "(vorticity p U rho)",
        "surfaces": {"cut": cut | {"triangulate": True}},
    }
    return {"curl": VORTICITY | {"executeControl": "writeTime"}, "plane": sampler}


def read(case: Path) -> Snapshot:
    """What `samplers` wrote, in the case's own units."""
    (folder,) = case.glob("postProcessing/plane/*/cut")
    x, y, _ = read_list(folder / "points").T
    points = x + 1j * y
    # Each rank writes its own copy of the points that it shares.
    _, kept, merged = np.unique((points / np.abs(points).max()).round(10), return_index=True, return_inverse=True)
    cells = merged[read_list(folder / "faces")[:, 1:].astype(int)]
    written = {path.name: read_list(path)[kept] for path in folder.glob("*Field/*")}
    fields = {name: written[field][:, column] for name, (field, column) in _FIELDS.items() if field in written}
    return Snapshot(points[kept], cells, fields, _bodies(points[kept], cells))


def _bodies(points: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, ...]:
    """The closed walls that have no fluid inside them. A cavity's or a channel's are the edge of the cells."""
    from matplotlib.path import Path as Polygon

    edges = set(zip(cells.ravel().tolist(), np.roll(cells, -1, axis=1).ravel().tolist(), strict=True))
    following = {start: end for start, end in sorted(edges) if (end, start) not in edges}
    coordinates = np.stack([points.real, points.imag], axis=-1)
    bodies = []
    while following:
        loop = [min(following)]
        while loop[-1] in following:
            loop.append(following.pop(loop[-1]))
        if not Polygon(coordinates[loop]).contains_points(coordinates[cells].mean(axis=1)).any():
            bodies.append(points[loop[:-1]])
    return tuple(bodies)
