"""Flow fields as files that ParaView opens."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


def write_fields(nodes: ArrayLike, fields: Any, path: str | os.PathLike[str]) -> None:
    """Write what `env.fields` gives on `params.mesh.nodes` as a new legacy VTK file, in body axes."""

    def column(values: ArrayLike) -> np.ndarray:
        """The first ray again at the end closes the grid."""
        return np.vstack([values, np.asarray(values)[:1]]).ravel()

    def block(heading: str, *columns: ArrayLike) -> bytes:
        return heading.encode("ascii") + b"\n" + np.column_stack(columns).astype(">f4").tobytes() + b"\n"

    if np.shape(fields.u) != np.shape(nodes):
        raise ValueError("fields must be on the grid's nodes: call env.fields without points")
    (rays, rings), points = np.shape(nodes), column(nodes)
    header = f"# vtk DataFile Version 3.0\nafcjax\nBINARY\nDATASET STRUCTURED_GRID\nDIMENSIONS {rings} {rays + 1} 1\n"
    depth, scalars = np.zeros(points.size), ("pressure", "vorticity", "density")
    with Path(path).open("xb") as file:
        file.write(block(f"{header}POINTS {points.size} float", points.real, points.imag, depth))
        file.write(
            block(f"POINT_DATA {points.size}\nVECTORS velocity float", column(fields.u), column(fields.v), depth)
        )
        file.write(f"FIELD scalars {len(scalars)}\n".encode("ascii"))
        file.writelines(block(f"{name} 1 {points.size} float", column(getattr(fields, name))) for name in scalars)


def write_field_series(nodes: ArrayLike, moments: Iterable[tuple[float, Any]], folder: str | os.PathLike[str]) -> Path:
    """Write each time's fields to a new folder, and give the file in it that opens them all as an animation."""
    (folder := Path(folder)).mkdir(parents=True)
    files = []
    for number, (time, fields) in enumerate(moments):
        files.append({"name": f"flow_{number:05}.vtk", "time": float(time)})
        write_fields(nodes, fields, folder / f"flow_{number:05}.vtk")
    (series := folder / "flow.vtk.series").write_text(json.dumps({"file-series-version": "1.0", "files": files}))
    return series
