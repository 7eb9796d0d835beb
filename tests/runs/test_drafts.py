"""A dead job's draft is deleted by the next job that writes beside it, and a live job's never is."""

import os
import socket
import time
from contextlib import contextmanager

import pytest
from filelock import FileLock
from jobs import started

from afcjax.runs import drafts, folders
from afcjax.runs.stages import stages_in

WRITER = """
import sys, time
from afcjax.runs import folders
with folders.new_folder(sys.argv[1]) as draft:
    (draft / "half").write_text("written")
    print(draft, flush=True)
    time.sleep(600)
"""


@contextmanager
def writing(folder, out):
    with started(["-c", WRITER, out], folder) as (process,):
        assert drafts.DRAFT in process.stdout.readline()
        yield


def write(folder):
    with folders.new_folder(folder) as draft:
        (draft / "whole").write_text("written")


def age(folder, days):
    for entry in folder.iterdir():
        os.utime(entry, 2 * (time.time() - days * 24 * 3600,))


def names(folder):
    return sorted(entry.name for entry in folder.iterdir())


def test_a_draft_is_kept_while_its_job_lives_and_deleted_once_it_is_killed(tmp_path):
    with writing(tmp_path, "first"):
        age(tmp_path, days=30)
        write(tmp_path / "second")
        with stages_in(tmp_path / "third", "job", {}, {"x": 1}):
            drafts.sweep(tmp_path, is_own_folder=True)
        assert len(list(tmp_path.glob(f"{drafts.DRAFT}*/half"))) == 1
        age(tmp_path, days=0)
    write(tmp_path / "first")
    assert names(tmp_path) == ["first", "second", "third"]


def test_a_draft_inside_an_empty_output_folder_is_deleted(tmp_path):
    with writing(tmp_path, "."):
        pass
    write(tmp_path)
    assert names(tmp_path) == ["whole"]


def test_another_machines_draft_is_kept_for_a_day_since_its_lock_may_not_show(tmp_path, monkeypatch):
    with writing(tmp_path, "theirs"):
        pass
    (tmp_path / f"{drafts.DRAFT}0123abcd").mkdir()
    left = names(tmp_path)
    monkeypatch.setattr(socket, "gethostname", lambda: "another machine")
    write(tmp_path / "soon")
    assert names(tmp_path) == [*left, "soon"]
    age(tmp_path, days=2)
    write(tmp_path / "later")
    assert names(tmp_path) == ["later", "soon"]


def test_a_live_job_that_is_filling_a_folder_is_not_undone(tmp_path):
    with folders.new_folder(tmp_path) as draft:
        (draft / drafts.MOVING).write_text('["moved", "waiting"]')
        (draft / "waiting").touch()
        (tmp_path / "moved").touch()
        with pytest.raises(ValueError, match="already exists"):
            folders.require_new(tmp_path)
        (tmp_path / "moved").unlink()
        (draft / drafts.MOVING).unlink()


def test_a_file_system_without_locks_is_written_to_and_loses_no_draft(tmp_path, monkeypatch):
    def unsupported(lock, *_, **__):
        os.close(os.open(lock.lock_file, os.O_CREAT))
        raise NotImplementedError

    monkeypatch.setattr(FileLock, "acquire", unsupported)
    with folders.new_folder(tmp_path / "first") as draft:
        write(tmp_path / "second")
        assert draft.is_dir()
    assert names(tmp_path) == ["first", "second"]
