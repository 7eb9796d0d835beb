"""The parts of a case's folder, whole or decomposed."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

_NUMBER = re.compile(r"-?\d+\.?\d*(e[-+]?\d+)?")


def pieces(case: Path) -> list[Path]:
    """The folders that hold a mesh and its times: one for each processor, or the case itself."""
    return sorted(path for path in case.iterdir() if re.fullmatch(r"processors?\d+", path.name)) or [case]


def ranks(case: Path) -> int:
    first = pieces(case)[0]
    # A collated case has one folder, which is named for their number.
    return int(first.name[10:]) if first != case and first.name.startswith("processors") else len(pieces(case))


def times(case: Path) -> list[str]:
    return sorted((path.name for path in pieces(case)[0].iterdir() if _NUMBER.fullmatch(path.name)), key=float)


def clone(case: Path, to: Path, kept_times: Sequence[str], link: bool = False) -> None:
    """Copy a case's settings, mesh and these times. With `link`, what a solver only reads is linked instead."""
    shutil.copytree(case / "system", to / "system", copy_function=shutil.copyfile)
    parts = {case / "constant", *(piece / name for piece in pieces(case) for name in ("constant", *kept_times))}
    for part in parts:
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


def restart_count(case: Path) -> None:
    """Forget how many steps led to each time, which OpenFOAM would count its writing intervals from."""
    for piece in pieces(case):
        for record in piece.glob("*/uniform/time*"):
            if record.name in ("time", "time.gz"):
                record.unlink()
