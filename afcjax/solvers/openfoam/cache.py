"""Developed flows and failed cases, which are kept on disk between runs, within bounds."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from afcjax.caches import cache_home

MOST_BYTES = 2_000_000_000
"""Of developed flows. The longest unused go first."""
MOST_FAILURES = 3
_IN_USE_SECONDS = 3600
_DRAFT = "draft-"


def _folder(kind: str) -> Path:
    folder = cache_home() / "openfoam" / kind
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def digest(case: Path, *values: object) -> bytes:
    """Sixteen bytes that tell a case, with these values, from any other."""
    total = hashlib.blake2b(repr(values).encode(), digest_size=16)
    for path in sorted(path for path in case.rglob("*") if path.is_file()):
        with path.open("rb") as file:
            total.update(bytes(path.relative_to(case)) + hashlib.file_digest(file, "blake2b").digest())
    return total.digest()


def developed(name: bytes) -> Path | None:
    """The stored case with this digest, marked as in use."""
    case = _folder("developed") / name.hex()
    if not case.is_dir():
        return None
    os.utime(case)
    return case


def developing(name: bytes) -> FileLock:
    """Makes a second job that wants this flow wait for the first. Flows share locks, so the files stay few."""
    return FileLock(_folder("locks") / name.hex()[:3])


@contextmanager
def storing(name: bytes) -> Iterator[Path]:
    """A folder to fill, which appears in the cache whole or not at all."""
    home = _folder("developed")
    with tempfile.TemporaryDirectory(dir=home, prefix=_DRAFT) as draft:
        yield Path(draft) / "case"
        (Path(draft) / "case").rename(home / name.hex())
    # Another job may be pruning too.
    with suppress(FileNotFoundError):
        total = 0
        for case in _newest_first(home):
            total += sum(path.stat().st_size for path in case.rglob("*"))
            if total > MOST_BYTES and time.time() - case.stat().st_mtime > _IN_USE_SECONDS:
                # Once renamed, a half-deleted case cannot pass for a whole one.
                shutil.rmtree(case.rename(home / f"{_DRAFT}{case.name}"), ignore_errors=True)


def keep_failure(case: Path) -> Path:
    """Copy a failed case to where the user can look at it."""
    kept = Path(tempfile.mkdtemp(dir=_folder("failed"), prefix=time.strftime("%Y%m%d-%H%M%S-")))
    with suppress(OSError):
        shutil.copytree(case, kept, ignore=shutil.ignore_patterns("comms"), dirs_exist_ok=True)
        kept.touch()
        for old in _newest_first(kept.parent)[MOST_FAILURES:]:
            shutil.rmtree(old)
    return kept


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime)
