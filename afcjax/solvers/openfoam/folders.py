"""The parts of a case's folder, whole or decomposed."""

import gzip
import math
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

_NUMBER = re.compile(r"-?\d+\.?\d*(e[-+]?\d+)?")


def _layouts(case: Path) -> dict[int, list[list[Path]]]:
    """The sets of folders that each hold the whole flow, by their number of ranks.

    A decomposition has two if some of its times are collated and others are not.
    """
    names = sorted(path.name for path in case.iterdir())
    layouts: dict[int, list[list[Path]]] = {}
    collated: dict[int, list[Path]] = {}
    for name in names:
        if found := re.fullmatch(r"processors(\d+)(_\d+-\d+)?", name):
            collated.setdefault(int(found[1]), []).append(case / name)
    uncollated = [case / name for name in names if re.fullmatch(r"processor\d+", name)]
    for count, group in (len(uncollated), uncollated), *collated.items():
        if count > 1:
            layouts.setdefault(count, []).append(group)
    return layouts | {1: [[case]]}


def _times(layout: list[list[Path]]) -> list[str]:
    """Those that every rank has written, from first to last."""
    names: set[str] = set()
    for group in layout:
        names |= set.intersection(*({path.name for path in piece.iterdir()} for piece in group))
    return sorted(filter(_NUMBER.fullmatch, names), key=float)


def _latest_velocity(layout: list[list[Path]]) -> float:
    written = (time for time in _times(layout) if any(has_velocity(group[0] / time) for group in layout))
    return max(map(float, written), default=-math.inf)


def has_velocity(time: Path) -> bool:
    return (time / "U").exists() or (time / "U.gz").exists()


def ranks(case: Path) -> int:
    """Of the layout whose flow has got furthest. A decomposition comes before the whole case at the same time."""
    reached = {count: _latest_velocity(layout) for count, layout in _layouts(case).items()}
    latest = max(reached.values())
    counts = sorted(count for count, time in reached.items() if time == latest and count > 1)
    if len(counts) > 1:
        sizes = " and ".join(map(str, counts))
        raise ValueError(
            f"{case} is decomposed for {sizes} ranks at its latest time: keep one set of processor folders"
        )
    return counts[0] if counts else 1


def pieces(case: Path) -> list[Path]:
    """The folders that hold the mesh and the latest time: those of the processors, or the case itself."""
    return [piece for group in _layouts(case)[ranks(case)] for piece in group]


def times(case: Path) -> list[str]:
    """The names of the pieces' times, from first to last."""
    return _times(_layouts(case)[ranks(case)])


def clone(case: Path, to: Path, kept_times: Sequence[str], link: bool = False) -> None:
    """Copy a case's settings, mesh and these times. With `link`, what a solver only reads is linked instead."""
    shutil.copytree(case / "system", to / "system", copy_function=shutil.copyfile)
    parts = {case / "constant", *(piece / name for piece in pieces(case) for name in ("constant", *kept_times))}
    for part in filter(Path.exists, parts):
        target = to / part.relative_to(case)
        target.parent.mkdir(exist_ok=True)
        if link:
            target.symlink_to(part)
        else:
            shutil.copytree(part, target, copy_function=shutil.copyfile)
    # Folders keep their source's permissions, which may forbid writing.
    for folder in to.rglob("*"):
        if folder.is_dir() and not folder.is_symlink():
            folder.chmod(0o755)


def read(path: Path) -> bytes:
    """A file's content, whether or not OpenFOAM compressed it."""
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def rename_time(case: Path, old: str, new: str) -> None:
    for piece in pieces(case):
        if (piece / old).exists():
            (piece / old).rename(piece / new)


def forget_other_steps(case: Path, time_step: float) -> None:
    """Have the solver restart at first order if the fields' earlier level lies another time step back.

    Otherwise the step's index stays, so that the scheme keeps its order. A change of order would jolt a moving wall.
    """
    for name in "time", "time.gz":
        for record in list(case.glob(f"**/uniform/{name}")):
            found = re.search(rb"\bdeltaT\s+([^;\s]+);", read(record))
            # The record may have been written with as few as six digits.
            if not found or not math.isclose(float(found[1]), time_step, rel_tol=1e-5):
                record.unlink()
