"""Reading what a solver writes while it runs."""

import re
from pathlib import Path

import numpy as np
from jaxtyping import Float

_BRACKETS = bytes.maketrans(b"()", b"  ")


class Table:
    """A growing file of rows that begin with a time. Vectors may be in brackets, as in older versions."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.place = 0
        self.header: list[str] = []
        self.width = 0
        """How many numbers follow the time, once a row has been read."""

    def new_rows(self) -> Float[np.ndarray, "rows columns"]:
        """Those written since the last call, time included."""
        with self.path.open("rb") as file:
            file.seek(self.place)
            lines = file.read().splitlines()
            self.place = file.tell()
        self.header += [line.decode() for line in lines if line.startswith(b"#")]
        rows = np.array(
            [line.translate(_BRACKETS).split() for line in lines if not line.startswith(b"#")], float, ndmin=2
        )
        self.width = rows.shape[1] - 1
        return rows

    def columns(self, *names: str) -> list[int]:
        """Where these columns are, since versions order them differently."""
        return [re.findall(r"\w+", self.header[-1]).index(name) for name in names]

    def missing_probes(self) -> list[tuple[float, ...]]:
        """The places of the probes that lie outside the mesh."""
        places = (re.match(r"# Probe \d+ \(([^)]*)\).*Not Found", line) for line in self.header)
        return [tuple(map(float, place[1].split())) for place in places if place]


def read_list(path: Path) -> Float[np.ndarray, "rows columns"]:
    """A list of numbers, vectors or equal faces, as text without a header. A face begins with its size."""
    count, *numbers = path.read_bytes().translate(_BRACKETS).split()
    return np.array(numbers, float).reshape(int(count), -1)


def face_areas(folder: Path) -> dict[str, Float[np.ndarray, "faces 3"]]:
    """The area vectors of each coupled patch's faces, pointing out of the fluid, in the order of an exchange."""

    def lists(name: str) -> dict[str, list[list[str]]]:
        _, *parts = re.split(r"^.*Patch: \S+ (\S+)$", (folder / name).read_text(encoding="utf-8"), flags=re.MULTILINE)
        return {
            patch: [row.split() for row in re.findall(r"\(([^()]+)\)", text)]
            for patch, text in zip(parts[::2], parts[1::2], strict=True)
        }

    areas, points = {}, lists("patchPoints")
    for patch, faces in lists("patchFaces").items():
        corners = np.array(points[patch], float)
        loops = [corners[np.array(face, int)] for face in faces]
        areas[patch] = np.array(
            [np.cross(loop - loop[0], np.roll(loop, -1, axis=0) - loop[0]).sum(axis=0) / 2 for loop in loops]
        )
    return areas


def face_velocities(folder: Path) -> Float[np.ndarray, "faces 3"]:
    """The velocities that a group of coupled patches wrote, without the gradients that follow them."""
    return np.array((folder / "U.out").read_bytes().translate(_BRACKETS).split(), float).reshape(-1, 6)[:, :3]


def scalar_ranges(log: str) -> dict[str, tuple[float, float]]:
    """The least and greatest value of each scalar field that `fieldMinMax` reported."""
    lines = re.findall(r"min/max\(([^()\s]+)\) = (\S+) (\S+)$", log, re.MULTILINE)
    return {field: (float(lowest), float(highest)) for field, lowest, highest in lines}
