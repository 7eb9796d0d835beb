"""A one-cell-thick O-mesh around a section, in OpenFOAM's own format."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jaxtyping import Complex, Int
from scipy.optimize import brentq

from afcjax.geometry import ConformalMap

FAR_DISTANCE = 30.0
_FAR_XI = 5.0


@dataclass(frozen=True)
class Layout:
    """Cells between `rays` lines of the conformal map, in `rings` layers."""

    rays: int
    rings: int
    first_height: float
    near_wake: float = 2.0
    """How far from the wall the rings stay close."""

    @property
    def theta(self) -> np.ndarray:
        """Of the rays, from the trailing edge. They crowd on the upper surface and in the wake above it."""
        angles = np.linspace(0, 2 * np.pi, 2049)
        # The map squeezes them together at the trailing edge, where this gap keeps the first cells from being skewed.
        gap = 1.3 * self.first_height**0.5
        thinning = 1 - max(0, 1 - 4.9 / self.rays / gap) * np.exp(-((np.sin(angles / 2) / (0.75 * gap)) ** 2))
        reach = np.cumsum((1 + 0.55 * np.sin(angles) + 0.28 * np.cos(angles)) * thinning)
        return np.interp(np.linspace(reach[0], reach[-1], self.rays, endpoint=False), reach, angles)

    @property
    def distances(self) -> np.ndarray:
        """Of the rings from the wall at mid-chord. They widen slowly across the near wake, and fast beyond it."""
        s, slope = np.linspace(0, 1, self.rings + 1), self.first_height * self.rings
        growth = brentq(lambda growth: slope * np.expm1(growth) / growth - self.near_wake, 0.1, 20)
        return slope * np.expm1(growth * s) / growth * (FAR_DISTANCE / self.near_wake) ** (s**8)

    def points(self, mapping: ConformalMap) -> Complex[np.ndarray, "rays rings+1"]:
        """The map's own rings are orthogonal but collapse at the trailing edge, and rings at equal distances are
        neither. These lie halfway between.
        """
        xi = _FAR_XI * np.linspace(0, 1, 600) ** 2
        rays = mapping.points(xi, self.theta).T
        lengths = np.cumsum(np.abs(np.diff(rays, prepend=rays[:, :1])), axis=1)
        rings = [(np.interp(self.distances, along, xi) + np.arcsinh(2 * self.distances)) / 2 for along in lengths]
        return np.array([np.interp(own, xi, ray) for own, ray in zip(rings, rays, strict=True)])


def cell_centres(points: Complex[np.ndarray, "rays rings+1"]) -> Complex[np.ndarray, "rays rings"]:
    between = (points + np.roll(points, -1, axis=0)) / 2
    return (between[:, 1:] + between[:, :-1]) / 2


def write(
    folder: Path, points: Complex[np.ndarray, "rays rings+1"], walls: dict[str, Int[np.ndarray, " faces"]]
) -> None:
    """Write a polyMesh of unit span. Each of `walls` lists the wall faces of a patch, by the ray that they begin at.

    The other patches are `farField` and the empty `sides`.
    """
    node = np.arange(points.size).reshape(points.shape)
    cell, ahead = np.arange(node[:, 1:].size).reshape(len(node), -1), np.roll(node, -1, axis=0)

    def extruded(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Faces that point to the right of these edges."""
        return np.stack([start, end, end + node.size, start + node.size], axis=-1).reshape(-1, 4)

    inner = np.vstack([extruded(node[:, 1:-1], ahead[:, 1:-1]), extruded(ahead[:, 1:], ahead[:, :-1])])
    behind = np.append(cell[:, :-1], cell)
    before = np.append(cell[:, 1:], np.roll(cell, -1, axis=0))
    # OpenFOAM wants each face to point toward the higher cell, and the faces in the order of their cells.
    inner = np.where((behind > before)[:, None], inner[:, ::-1], inner)
    owners, neighbours = np.minimum(behind, before), np.maximum(behind, before)
    order = np.lexsort((neighbours, owners))
    back = np.stack([node[:, :-1], ahead[:, :-1], ahead[:, 1:], node[:, 1:]], axis=-1).reshape(-1, 4)
    patches = [(name, "wall", extruded(ahead[rays, 0], node[rays, 0]), cell[rays, 0]) for name, rays in walls.items()]
    patches += [
        ("farField", "patch", extruded(node[:, -1], ahead[:, -1]), cell[:, -1]),
        ("sides", "empty", np.vstack([back, back[:, ::-1] + node.size]), np.tile(cell.ravel(), 2)),
    ]
    starts = len(inner) + np.cumsum([0, *(len(faces) for _, _, faces, _ in patches)])
    boundary = [
        f"{name} {{ type {kind}; nFaces {len(faces)}; startFace {start}; }}"
        for (name, kind, faces, _), start in zip(patches, starts, strict=False)
    ]
    faces = np.vstack([inner[order], *(patch[2] for patch in patches)]).tolist()
    files = {
        "points": (
            "vectorField",
            [f"({z.real!r} {z.imag!r} {span})" for span in (0, 1) for z in points.ravel().tolist()],
        ),
        "faces": ("faceList", ["4({} {} {} {})".format(*face) for face in faces]),
        "owner": ("labelList", np.concatenate([owners[order], *(patch[3] for patch in patches)]).tolist()),
        "neighbour": ("labelList", neighbours[order].tolist()),
        "boundary": ("polyBoundaryMesh", boundary),
    }
    folder.mkdir(parents=True)
    for name, (kind, rows) in files.items():
        header = f"FoamFile {{ version 2.0; format ascii; class {kind}; object {name}; }}"
        (folder / name).write_text("\n".join(map(str, [header, len(rows), "(", *rows, ")\n"])), encoding="ascii")
