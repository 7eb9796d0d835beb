"""What happens when a solver, or Python, is killed. Only processes that these tests started are signalled."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import afcjax
from afcjax.agents import Constant
from afcjax.solvers.openfoam import cache, pool
from afcjax.solvers.openfoam.janitor import janitor
from afcjax.solvers.openfoam.output import Table

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compilation")]


def alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@pytest.fixture(scope="module")
def impatient(foam):
    return afcjax.envs.build("airfoil", solver="openfoam", resolution="coarse", timeout=5.0)[0], foam[1]


@pytest.mark.parametrize(("fault", "words"), [(signal.SIGKILL, "ended by signal 9"), (signal.SIGSTOP, "hung")])
def test_a_solver_that_dies_or_hangs_is_flagged_and_the_batch_goes_on(impatient, key, caplog, fault, words):
    env, params = impatient
    shared, step = pool.pool(env.solver.bridge.settings), jax.vmap(env.step, (None, 0, 0, None))
    actions, start = (
        jnp.array([[1.0, 0, 0], [0, 0, 1.0]]),
        jax.vmap(env.reset, (0, None))(jnp.stack([key, key]), params),
    )
    shared.interrupt()
    middle = jax.block_until_ready(step(key, start[1], actions, params).state)
    (victim,) = (run for run, _ in shared._idle.values() if run._command[0] > 0)
    os.kill(victim._process.pid, fault)
    after = step(key, middle, actions, params)
    assert after.terminated.tolist() == after.info["diverged"].tolist() == [True, False]
    assert not alive(victim._process.pid) and not victim.folder.exists()
    assert words in caplog.text and "ExecutionTime" in caplog.text
    assert (Path(re.search("kept in (.*), and", caplog.text)[1]) / "system" / "controlDict").exists()
    assert step(key, after.state, actions, params).terminated.tolist() == [True, False]
    again = step(key, middle, actions, params)
    assert not again.terminated.any() and again.reward[1] == after.reward[1]


def test_a_flow_that_diverges_is_flagged_and_only_a_few_failed_cases_are_kept(foam, key, caplog):
    env, params = foam
    handle = env.reset(key, params)[1].solution
    commands = jnp.array([[0.1, 0, -0.1], *([speed, 0, -speed] for speed in (1e2, 1e3, 1e4, 1e6))])
    readings = jax.vmap(env.solver.bridge.advance, (None, 0, None, None))(
        handle, commands, jnp.array(False), jnp.array(0)
    )[1]
    assert np.isfinite(readings).all(axis=1).tolist() == [True, False, False, False, False]
    assert caplog.text.count("Its case is kept") == 4
    assert len(list(Path(re.search("kept in (.*), and", caplog.text)[1]).parent.iterdir())) == cache.MOST_FAILURES


def test_episodes_leave_nothing_on_disk(foam, key):
    env, params = foam
    pool.pool(env.solver.bridge.settings).interrupt()
    before = set(janitor().scratch.iterdir())
    for size in 0.11, 0.12, 0.13:
        assert np.isfinite(afcjax.rollout(key, env, params, Constant(jnp.array([size, 0, 0]))).total)
    assert set(janitor().scratch.iterdir()) == before


def test_the_cache_drops_what_has_long_been_unused(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 250)
    for name in b"a", b"b", b"c":
        with cache.storing(name) as case:
            case.mkdir()
            (case / "U").write_bytes(bytes(100))
        os.utime(cache.developed(name), (0, -ord(name)))
    assert [cache.developed(name) is not None for name in (b"a", b"b", b"c")] == [True, False, True]


TRAINING = """
import afcjax, jax
from afcjax.cli import main
from afcjax.solvers.openfoam.janitor import Janitor

jax.config.update("jax_disable_most_optimizations", True)
watch = Janitor.watch
Janitor.watch = lambda self, pid: watch(self, pid) or print(pid, flush=True)
raise SystemExit(main("simulate NACA0012 --solver openfoam --resolution coarse --development-time 1000".split()))
"""


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_ending_python_leaves_no_solver_and_no_scratch(installation, tmp_path, how, status):
    (scratch := tmp_path / "my scratch").mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", TRAINING],
        env=os.environ | {"TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as python:
        solver = int(python.stdout.readline())
        assert eventually(lambda: list(scratch.glob("afcjax-*/*/postProcessing"))) and alive(solver)
        python.send_signal(how)
        eventually(lambda: python.poll() is not None)
        python.kill()
        assert python.wait() == status
        assert "Traceback" not in python.stderr.read()
    assert eventually(lambda: not alive(solver) and not list(scratch.glob("afcjax-*")))


def test_without_openfoam_the_user_is_told_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.delenv("AFCJAX_OPENFOAM", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    for options in {}, {"openfoam": tmp_path}:
        with pytest.raises(ValueError, match="conda-forge openfoam"):
            afcjax.make("airfoil", solver="openfoam", **options)


def test_probe_headers_and_either_versions_force_columns_are_read(tmp_path):
    (tmp_path / "U").write_text(
        "# Probe 0 (1.01 0.18 -1.6e-20)  # Not Found\n# Probe 1 (0 0 0)\n# Time 0 1\n0.1 (1 2 3) (4 5 6e-3)\n"
    )
    probes = Table(tmp_path / "U")
    assert probes.new_rows().tolist() == [[0.1, 1, 2, 3, 4, 5, 6e-3]]
    assert probes.missing_probes() == [(1.01, 0.18, -1.6e-20)]
    for text in (
        "# Time\t(total_x total_y)\t(pressure_x)\n1\t(7 8)\t(9)\n",
        "# Time pressure_x total_y total_x\n1 9 8 7\n",
    ):
        (tmp_path / "force.dat").write_text(f"# Force\n{text}")
        forces = Table(tmp_path / "force.dat")
        assert forces.new_rows()[0, forces.columns("total_x", "total_y")].tolist() == [7, 8]
