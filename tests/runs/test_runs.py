import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from filelock import FileLock
from jax.tree_util import Partial
from streaming import stream

from afcjax.runs import folders, rows, spread, stages, store
from afcjax.runs.stages import product_in, stages_in

ARRAYS = {"real": np.arange(3.0), "nested": {"complex": np.array([1j], np.complex64), "flag": np.array(True)}}


@pytest.mark.parametrize("count", [1, 2, 5])
def test_spread_maps_any_count_in_order(count):
    done = []
    result = spread(Partial(lambda scale, item: {"y": scale * item["x"]}, 2.0), {"x": jnp.arange(count)}, done.append)
    np.testing.assert_array_equal(result["y"], 2 * np.arange(count))
    assert sum(done) == count


def test_a_store_gives_back_what_it_was_given(tmp_path):
    store.save(tmp_path / "deep" / "thing", "thing", {"title": "µ"}, ARRAYS)
    settings, arrays = store.load(tmp_path / "deep" / "thing", "thing")
    assert settings == {"title": "µ"}
    assert not any(tmp_path.name.encode() in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    jax.tree.map(lambda found, given: np.testing.assert_array_equal(found, given, strict=True), arrays, ARRAYS)


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(tmp_path):
    (tmp_path / "mine.txt").write_text("keep")
    for taken in tmp_path, tmp_path / "mine.txt":
        with pytest.raises(ValueError, match="already exists"):
            store.save(taken, "thing", {}, ARRAYS)
    with pytest.raises(ValueError, match="cannot be made"):
        folders.require_new(tmp_path / "mine.txt" / "inside")
    with pytest.raises(ZeroDivisionError), folders.new_folder(tmp_path / "new") as draft:
        (draft / "half").write_text(str(1 / 0))
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("mine.txt", "keep")]


def test_an_empty_folder_is_filled(tmp_path):
    store.save(tmp_path, "thing", {"n": 1}, ARRAYS)
    assert store.load(tmp_path, "thing")[0] == {"n": 1}


def test_wrong_newer_and_damaged_stores_are_refused_by_cause(tmp_path):
    with pytest.raises(ValueError, match="holds no stored thing"):
        store.load(tmp_path, "thing")
    store.save(tmp_path, "thing", {}, ARRAYS)
    with pytest.raises(ValueError, match="not the operator"):
        store.load(tmp_path, "operator")
    for file in (tmp_path / "arrays").rglob("d/*"):
        file.write_bytes(file.read_bytes()[:10])
    with pytest.raises(ValueError, match="damaged"):
        store.load(tmp_path, "thing")
    manifest = tmp_path / store.MANIFEST
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": store.FORMAT + 1}))
    with pytest.raises(ValueError, match="newer afcjax"):
        store.load(tmp_path, "thing")


def test_a_job_resumes_where_it_stopped_and_only_with_its_own_settings(tmp_path):
    worked, items = [], {"x": np.arange(7.0)}

    def work(indices):
        worked.append(indices.tolist())
        if len(worked) == 3:
            raise KeyboardInterrupt
        return {"square": indices**2}

    def run(settings=None, items=items, size=2):
        stream(tmp_path, items, work, size, settings or {"seed": 0})

    with pytest.raises(KeyboardInterrupt):
        run()
    assert rows.read(tmp_path)[0] == 4
    with pytest.raises(ValueError, match="other seed"):
        run({"seed": 1})
    with pytest.raises(ValueError, match="other seed"):
        run({"unset": None})
    with pytest.raises(ValueError, match="other tasks"):
        run(items={"x": -items["x"]})
    with FileLock(tmp_path / "lock"), pytest.raises(ValueError, match="another job"):
        run()
    run(size=3)
    assert worked == [[0, 1], [2, 3], [4, 5], [4, 5, 6]]
    squares = rows.read(tmp_path)[1]["square"]
    assert isinstance(squares, np.memmap)
    np.testing.assert_array_equal(squares, np.arange(7) ** 2)
    del squares
    (stored,) = tmp_path.rglob("square.npy")
    stored.write_bytes(stored.read_bytes()[:-1])
    for use in run, lambda: rows.read(tmp_path):
        with pytest.raises(ValueError, match="damaged"):
            use()


def test_a_kill_while_a_folder_is_being_filled_leaves_it_usable(tmp_path, monkeypatch):
    rename = Path.rename

    def dies_before_the_manifest(path, target):
        if path.name == store.MANIFEST:
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as killed, pytest.raises(KeyboardInterrupt):
        killed.setattr(Path, "rename", dies_before_the_manifest)
        killed.setattr(shutil, "rmtree", lambda *_, **__: None)
        store.save(tmp_path, "job", {}, ARRAYS)
    assert (tmp_path / "arrays").exists()
    with stages_in(tmp_path, "job", {}, ARRAYS):
        assert sorted(entry.name for entry in tmp_path.iterdir()) == [store.MANIFEST, "arrays", "lock"]


def test_a_loop_resumes_from_its_last_stored_carry_and_keeps_only_that(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "CHECKPOINT_SECONDS", 0)
    stepped = []

    def step(number, carry):
        stepped.append(number)
        if len(stepped) == 4:
            raise KeyboardInterrupt
        return carry[0] + number, carry[1] * 2

    with pytest.raises(KeyboardInterrupt):
        stages.Stages(tmp_path).iterate("loop", 5, step, (np.zeros(1), np.ones(1)))
    assert [entry.name for entry in (tmp_path / "loop").iterdir()] == ["3"]
    assert stages.Stages(tmp_path).iterate("loop", 5, step, (np.zeros(1), np.ones(1))) == (10, 32)
    assert stepped == [0, 1, 2, 3, 3, 4]


def test_a_part_is_saved_once_and_only_where_there_is_a_folder(tmp_path):
    stages.Stages().save("part", pytest.fail)
    for value in 1, 2:
        stages.Stages(tmp_path).save("a/part", partial(store.save, kind="part", settings={"n": value}, arrays=ARRAYS))
    assert store.read_settings(tmp_path / "a" / "part", "part") == {"n": 1}


class Product(NamedTuple):
    provenance: dict

    def save(self, folder):
        store.save(folder, "product", self.provenance, ARRAYS)


def test_a_product_replaces_its_stages_and_is_known_again_by_its_provenance(tmp_path):
    def run(make, seed=0):
        def load(folder):
            return Product(store.read_settings(folder, "product"))

        return product_in(tmp_path, "job", {"seed": (seed,)}, ARRAYS, make, load)

    def interrupted(stages):
        stages.run("first", lambda: np.array(3))
        raise KeyboardInterrupt

    def finished(stages):
        return Product({"seed": [0], "found": int(stages.run("first", pytest.fail))})

    with pytest.raises(KeyboardInterrupt):
        run(interrupted)
    for make in finished, pytest.fail:
        with pytest.raises(ValueError, match="was started with other seed"):
            run(pytest.fail, seed=1)
        assert run(make).provenance["found"] == 3
        assert sorted(entry.name for entry in tmp_path.iterdir()) == [store.MANIFEST, "arrays"]


def test_a_full_disk_is_named_and_what_was_stored_stays_whole(tmp_path):
    # A limit on the size of files fails a write as a full disk does.
    script = f"""
import resource, numpy as np, pytest
from pathlib import Path
from afcjax.runs.rows import read
from afcjax.runs.stages import stages_in

rows, usual = np.random.default_rng(0).random((8, 20_000)), resource.getrlimit(resource.RLIMIT_FSIZE)

def work(indices):
    if indices[0] == 4 and not worked:
        worked.append(resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, usual[1])))
    return dict(rows=rows[indices])

def stream():
    with stages_in(folder + "/chunks", "job", dict(), np.arange(8)) as stages:
        stages.stream(8, 2, work, print)

worked, folder = [], {str(tmp_path)!r}
with pytest.raises(OSError, match="chunks could not be written: File too large"):
    stream()
with stages_in(folder + "/stages", "job", dict(), np.arange(8)) as stages:
    stages.run("small", lambda: rows[0, :5])
    with pytest.raises(OSError, match="large could not be written: File too large$"):
        stages.run("large", lambda: rows)
    resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (stages.run("small", pytest.fail) == rows[0, :5]).all() and (stages.run("large", lambda: rows) == rows).all()
assert read(Path(folder, "chunks"))[0] == 4
stream()
assert (read(Path(folder, "chunks"))[1]["rows"] == rows).all()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
