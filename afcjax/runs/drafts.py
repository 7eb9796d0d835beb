"""Drafts: hidden folders that a job works in. Each has a lock beside it, which the system frees if the job dies."""

import shutil
import socket
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

UNFINISHED = ".unfinished-"
DRAFT = f"{UNFINISHED}draft-"
MOVING = f"{UNFINISHED}moving"
"""In a draft, the list of its entries while they are moved out one by one."""
_LOCK = ".lock"
_GRACE_SECONDS = 24 * 3600
_NO_LOCK = OSError, NotImplementedError
"""What `FileLock` raises where another holds the lock, or the file system has none."""


def _own_prefix() -> str:
    return f"{DRAFT}{zlib.crc32(socket.gethostname().encode()):08x}-"


def _lock_file(draft: Path) -> Path:
    return draft.with_name(draft.name + _LOCK)


def _is_locked(draft: Path) -> bool:
    """Whether its job may be alive. No job takes up another's draft, so a lock that is free stays free."""
    if not _lock_file(draft).exists():
        return False
    try:
        with FileLock(_lock_file(draft), blocking=False):
            return False
    except _NO_LOCK:
        return True


def half_moved(folder: Path) -> list[Path]:
    """The drafts from which a job was filling this folder when it was killed."""
    begun = [listing.parent for listing in folder.glob(f"{DRAFT}*/{MOVING}")]
    return [draft for draft in begun if not _is_locked(draft) and len(list(draft.iterdir())) > 1]


def _is_abandoned(entry: Path, is_own_folder: bool) -> bool:
    # A free lock is no proof for another machine's draft, since some file systems keep locks to one machine. Nor is
    # it for a lock without a draft, which its job may be about to take.
    is_doubtful = not (is_own_folder or (entry.name.startswith(_own_prefix()) and entry.is_dir()))
    if is_doubtful and time.time() - entry.stat().st_mtime < _GRACE_SECONDS:
        return False
    return not _is_locked(entry.with_suffix(""))


def _delete(draft: Path) -> None:
    shutil.rmtree(draft, ignore_errors=True)
    with suppress(OSError):
        _lock_file(draft).unlink()


def sweep(folder: Path, is_own_folder: bool = False) -> None:
    """Delete the drafts that dead jobs left in a folder.

    Args:
        is_own_folder: The caller holds the whole folder, so no job on another machine is working in it.
    """
    for entry in list(folder.glob(f"{DRAFT}*")):
        draft = entry.with_suffix("")
        # It may be another user's, or have been deleted meanwhile.
        with suppress(OSError):
            if _is_abandoned(entry, is_own_folder) and draft not in half_moved(folder):
                _delete(draft)


@contextmanager
def reserved_in(folder: Path) -> Iterator[Path]:
    """An unused path for a draft, which no sweep touches. Whatever is there on leaving is deleted."""
    sweep(folder)
    draft = folder / f"{_own_prefix()}{uuid.uuid4().hex[:8]}"
    lock = FileLock(_lock_file(draft), blocking=False)
    # Where this fails, so does a sweep's attempt, and the sweep leaves the draft alone.
    with suppress(*_NO_LOCK):
        lock.acquire()
    try:
        yield draft
    finally:
        lock.release()
        _delete(draft)
