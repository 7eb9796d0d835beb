"""Stored folders with one thing changed. Each is refused, and none gives a wrong number or a raw error."""

import json
import shutil
import tracemalloc
from pathlib import Path

import jax
import numpy as np
import pytest
from streaming import stream

import afcjax
from afcjax import distill, shape
from afcjax.runs import store
from afcjax.runs.rows import read
from afcjax.workflows.problems import load_problem

SAMPLES = Path(__file__).parents[1] / "stored"
HISTORIES = "set of histories"
OPEN = {
    "controller": afcjax.load_controller,
    "operator": distill.load_operator,
    "histories": distill.load_histories,
    "search": shape.load,
    "run": lambda folder: load_problem(folder, {}),
}
pytestmark = pytest.mark.usefixtures("quick_compilation")


def flipped(data, random):
    damaged = bytearray(data)
    damaged[random.integers(len(data))] ^= 1 << random.integers(8)
    return bytes(damaged)


@pytest.mark.parametrize("name", OPEN)
def test_a_flipped_bit_in_any_file_is_refused(name, tmp_path):
    folder = shutil.copytree(SAMPLES / f"format-{store.FORMAT}" / name, tmp_path / name)
    random = np.random.default_rng(0)
    for file in sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size):
        whole = file.read_bytes()
        for _ in range(40 if file.suffix == ".json" else 4):
            file.write_bytes(flipped(whole, random))
            with pytest.raises(ValueError, match=r"is damaged|newer afcjax"):
                OPEN[name](folder)
        file.write_bytes(whole)
    OPEN[name](folder)


def test_a_newly_stored_controller_with_a_missing_file_is_refused(tmp_path):
    afcjax.save_controller(afcjax.agents.Constant(np.ones(3)), tmp_path)
    (tmp_path / "arrays" / "_METADATA").unlink()
    with pytest.raises(ValueError, match="is damaged: arrays/_METADATA is missing"):
        afcjax.load_controller(tmp_path)


def test_other_line_endings_and_stray_files_are_no_damage(tmp_path):
    store.save(tmp_path, "thing", {"low": -np.inf, "counts": {2: "b", 10: "a"}}, {"x": np.ones(2)})
    manifest = tmp_path / store.MANIFEST
    manifest.write_bytes(manifest.read_bytes().replace(b"\n", b"\r\n"))
    (tmp_path / "notes.txt").write_text("mine")
    assert store.load(tmp_path, "thing")[0] == {"low": -np.inf, "counts": {"2": "b", "10": "a"}}


def with_one_entry_broken(record, where=()):
    """Each way to misspell or empty one entry, at any depth."""
    for name, value in record.items():
        others = {other: kept for other, kept in record.items() if other != name}
        yield (*where, name), others | {f"{name}_": value}
        if "environment" not in where:
            yield (*where, name), others | {name: [None]}
        if isinstance(value, dict):
            for path, broken in with_one_entry_broken(value, (*where, name)):
                yield path, others | {name: broken}


@pytest.mark.parametrize("name", OPEN)
def test_a_broken_manifest_of_format_1_gives_no_raw_error(name, tmp_path):
    folder = shutil.copytree(SAMPLES / "format-1" / name, tmp_path / name)
    (manifest,) = folder.rglob(store.MANIFEST)
    refused = set()
    for path, record in with_one_entry_broken(json.loads(manifest.read_bytes())):
        manifest.write_text(json.dumps(record))
        try:
            OPEN[name](folder)
        except ValueError:
            refused.add(path[-1])
    assert {"kind", "format", "settings"} < refused


def squares(indices):
    return {"square": 1.0 + indices**2}


def test_zeroed_results_are_refused_on_loading_and_on_resuming(tmp_path):
    def stopped(indices):
        if indices[0] == 4:
            raise KeyboardInterrupt
        return squares(indices)

    with pytest.raises(KeyboardInterrupt):
        stream(tmp_path, np.arange(7), stopped, 2)
    rows = np.load(tmp_path / "results" / "square.npy", mmap_mode="r+")
    # Rows that a kill left beyond the finished ones are no damage.
    rows[4:] = -1
    rows[0] = 0
    with pytest.raises(ValueError, match=r"damaged: results/square\.npy has changed"):
        stream(tmp_path, np.arange(7), squares, 2)
    rows[0] = 1
    stream(tmp_path, np.arange(7), squares, 3)
    np.testing.assert_array_equal(read(tmp_path)[1]["square"], 1 + np.arange(7) ** 2)
    rows[:] = 0
    with pytest.raises(ValueError, match=r"damaged: results/square\.npy has changed"):
        read(tmp_path)


def test_an_unfinished_job_of_format_1_resumes_and_is_checked_from_then_on(tmp_path):
    settings, tasks = store.load(SAMPLES / "format-1" / "histories", HISTORIES)
    results = read(SAMPLES / "format-1" / "histories")[1]
    folder = shutil.copytree(SAMPLES / "format-1" / "histories", tmp_path / "histories")
    progress = folder / "progress.json"
    progress.write_text(json.dumps(json.loads(progress.read_bytes()) | {"done": 1}))
    returns = np.load(folder / "results" / "returns.npy", mmap_mode="r+")
    returns[1:] = 0
    with pytest.raises(ValueError, match="only 1 of 3 tasks"):
        distill.load_histories(folder)
    stream(folder, tasks, lambda rows: afcjax.runs.take(results, rows), 1, settings, HISTORIES)
    jax.tree.map(np.testing.assert_array_equal, read(folder)[1], results)
    returns[0] = 0
    with pytest.raises(ValueError, match=r"returns\.npy has changed"):
        read(folder)


def test_results_are_checked_without_holding_them_in_memory(tmp_path):
    stream(tmp_path, np.arange(8), lambda rows: {"x": np.ones((len(rows), 500_000))}, 2)
    tracemalloc.start()
    rows = read(tmp_path)[1]["x"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 4
