"""Flows as files that ParaView opens."""

import json
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike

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
    topology = [
        _block(f"CELLS {count} {listed.size}", listed, dtype=">i4"),
        _block(f"CELL_TYPES {count}", np.concatenate(kinds), dtype=">i4"),
    ]
    _write(path, "UNSTRUCTURED_GRID", points, topology, fields)


def write_fields(nodes: ArrayLike, fields: Any, path: str | os.PathLike[str]) -> None:
    """Write what `env.fields` gives on `params.mesh.nodes` as a new legacy VTK file: a structured grid in body axes."""

    def closed(values: ArrayLike) -> np.ndarray:
        """The first ray again at the end closes the grid."""
        return np.vstack([values, np.asarray(values)[:1]]).ravel()

    if np.shape(fields.u) != np.shape(nodes):
        raise ValueError("fields must be on the grid's nodes: call env.fields without points")
    rays, rings = np.shape(nodes)
    named = {name: closed(getattr(fields, name)) for name in ("u", "v", "pressure", "vorticity", "density")}
    _write(path, f"STRUCTURED_GRID\nDIMENSIONS {rings} {rays + 1} 1", closed(nodes), [], named)


def write_snapshot_series(moments: Iterable[tuple[float, Snapshot]], folder: str | os.PathLike[str]) -> Path:
    """Write each time's snapshot to a new folder, and give the file in it that opens them all as an animation."""
    return _series(write_snapshot, moments, Path(folder))


def write_field_series(nodes: ArrayLike, moments: Iterable[tuple[float, Any]], folder: str | os.PathLike[str]) -> Path:
    """As `write_snapshot_series`, for what `env.fields` gives at each time."""
    return _series(partial(write_fields, nodes), moments, Path(folder))


def _series(write: Callable[[Any, Path], None], moments: Iterable[tuple[float, Any]], folder: Path) -> Path:
    folder.mkdir(parents=True)
    files = []
    for number, (time, flow) in enumerate(moments):
        files.append({"name": f"flow_{number:05}.vtk", "time": float(time)})
        write(flow, folder / f"flow_{number:05}.vtk")
    series = folder / "flow.vtk.series"
    series.write_text(json.dumps({"file-series-version": "1.0", "files": files}))
    return series


def _write(path: str | os.PathLike[str], dataset: str, points: np.ndarray, topology: list[bytes], fields: dict) -> None:
    depth = np.zeros(points.size)
    blocks = [
        f"# vtk DataFile Version 3.0\nafcjax\nBINARY\nDATASET {dataset}\n".encode("ascii"),
        _block(f"POINTS {points.size} float", points.real, points.imag, depth),
        *topology,
        b"POINT_DATA %d\n" % points.size,
    ]
    if "u" in fields and "v" in fields:
        blocks.append(_block("VECTORS velocity float", fields.pop("u"), fields.pop("v"), depth))
    blocks.append(b"FIELD scalars %d\n" % len(fields))
    blocks += [_block(f"{quote(name)} 1 {points.size} float", values) for name, values in fields.items()]
    with Path(path).open("xb") as file:
        file.writelines(blocks)


def _block(heading: str, *columns: ArrayLike, dtype: str = ">f4") -> bytes:
    return heading.encode("ascii") + b"\n" + np.column_stack(columns).astype(dtype).tobytes() + b"\n"
