"""Flows as files that ParaView opens."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

from afcjax.report.field import on_o_grid
from afcjax.snapshot import Snapshot

_VTK_POLY_LINE = 4
_VTK_POLYGON = 7
_VTK_CELL_BY_CORNERS = {3: 5, 4: 9}


def write_snapshot(snapshot: Snapshot, path: str | os.PathLike[str]) -> None:
    """Write a new legacy VTK file of a flow's cells and fields, with `u` and `v` as the vector `velocity`.

    Each outline follows the cells as a closed line, on which the fields are NaN.
    """
    points = np.concatenate([np.asarray(snapshot.points, complex), *snapshot.outlines])
    cells = [np.asarray(snapshot.cells)] if snapshot.fields else []
    kinds = [np.full(len(group), _VTK_CELL_BY_CORNERS.get(group.shape[1], _VTK_POLYGON)) for group in cells]
    start = len(snapshot.points)
    for outline in snapshot.outlines:
        cells.append(start + np.append(np.arange(len(outline)), 0)[None])
        kinds.append(np.array([_VTK_POLY_LINE]))
        start += len(outline)
    listed = np.concatenate([np.insert(group, 0, group.shape[1], axis=1).ravel() for group in cells])
    count = sum(map(len, cells))
    padding = np.full(points.size - len(snapshot.points), np.nan)
    fields = {name: np.append(values, padding) for name, values in snapshot.fields.items()}
    depth = np.zeros(points.size)
    blocks = [
        b"# vtk DataFile Version 3.0\nafcjax\nBINARY\nDATASET UNSTRUCTURED_GRID\n",
        _block(f"POINTS {points.size} float", points.real, points.imag, depth),
        _block(f"CELLS {count} {listed.size}", listed, dtype=">i4"),
        _block(f"CELL_TYPES {count}", np.concatenate(kinds), dtype=">i4"),
        b"POINT_DATA %d\n" % points.size,
    ]
    if "u" in fields and "v" in fields:
        blocks.append(_block("VECTORS velocity float", fields.pop("u"), fields.pop("v"), depth))
    blocks.append(b"FIELD scalars %d\n" % len(fields))
    blocks += [_block(f"{quote(name)} 1 {points.size} float", values) for name, values in fields.items()]
    with Path(path).open("xb") as file:
        file.writelines(blocks)


def write_snapshot_series(moments: Iterable[tuple[float, Snapshot]], folder: str | os.PathLike[str]) -> Path:
    """Write each time's snapshot to a new folder, and give the file in it that opens them all as an animation."""
    (folder := Path(folder)).mkdir(parents=True)
    files = []
    for number, (time, snapshot) in enumerate(moments):
        files.append({"name": f"flow_{number:05}.vtk", "time": float(time)})
        write_snapshot(snapshot, folder / f"flow_{number:05}.vtk")
    (series := folder / "flow.vtk.series").write_text(json.dumps({"file-series-version": "1.0", "files": files}))
    return series


def write_fields(nodes: ArrayLike, fields: Any, path: str | os.PathLike[str]) -> None:
    """As `write_snapshot`, for what `env.fields` gives on `params.mesh.nodes`, in body axes."""
    write_snapshot(_in_body_axes(nodes, fields), path)


def write_field_series(nodes: ArrayLike, moments: Iterable[tuple[float, Any]], folder: str | os.PathLike[str]) -> Path:
    """As `write_snapshot_series`, for what `env.fields` gives at each time."""
    return write_snapshot_series(((time, _in_body_axes(nodes, fields)) for time, fields in moments), folder)


def _in_body_axes(nodes: ArrayLike, fields: Any) -> Snapshot:
    named = {name: getattr(fields, name) for name in ("u", "v", "pressure", "vorticity", "density")}
    return on_o_grid(nodes, named)._replace(outlines=())


def _block(heading: str, *columns: ArrayLike, dtype: str = ">f4") -> bytes:
    return heading.encode("ascii") + b"\n" + np.column_stack(columns).astype(dtype).tobytes() + b"\n"
