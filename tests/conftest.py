import gc
import os
from pathlib import Path

import jax
import pytest
from optional import missing

import afcjax

# A tenth off the compilation, for code that runs as fast.
os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_backend_optimization_level=1"
afcjax.use_all_cores()
# Tracing makes objects by the million, and a worker's heap grows to gigabytes, which each full collection walks.
gc.set_threshold(100_000, 50, 100)
# Source locations cost time in each lowering.
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
jax.config.update("jax_traceback_in_locations_limit", 0)
jax.config.update("jax_numpy_rank_promotion", "raise")
# The tolerances are for float32, which a GPU's matrix products have only on request.
if jax.default_backend() != "cpu":
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
    jax.config.update("jax_default_matmul_precision", "highest")


@pytest.fixture(scope="session", autouse=True)
def shared_compilations(tmp_path_factory):
    """Most of the suite's time is compilation, so its workers share theirs for the length of one run."""
    base = tmp_path_factory.getbasetemp()
    folder = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "jax")
    for name, value in ("jax_compilation_cache_dir", folder), ("jax_persistent_cache_min_compile_time_secs", 0.1):
        jax.config.update(name, value)
        os.environ[name.upper()] = str(value)


@pytest.fixture(autouse=True)
def room_for_compilations():
    """Each compiled kernel holds a few memory maps, and Linux allows a process 65,530 of them."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def quick_compilation():
    """For tests that run their code too briefly to gain from optimizing it."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="session")
def airfoil_folder():
    """Public coordinate files with their index.csv, which are not part of this repository."""
    if "AFCJAX_AIRFOILS" not in os.environ:
        pytest.skip("set AFCJAX_AIRFOILS to a folder of coordinate files with an index.csv")
    return Path(os.environ["AFCJAX_AIRFOILS"]).resolve()


@pytest.fixture(scope="session")
def key():
    return jax.random.key(0)


@pytest.fixture(scope="session")
def coarse():
    """NACA0012 at 20° on the coarse grid, as (env, params)."""
    return afcjax.make("airfoil", resolution="coarse")


@pytest.fixture(scope="session")
def viv():
    return afcjax.make("viv")


@pytest.fixture(scope="session")
def installation(tmp_path_factory):
    """The real OpenFOAM, with a cache of its own whose path has a space in it."""
    try:
        found = afcjax.openfoam.find()
    except ValueError as error:
        missing(str(error))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("the cache")))
        yield found


@pytest.fixture(scope="session")
def foam(installation):
    """NACA0012 at 20° on OpenFOAM's coarse mesh, with short episodes, as (env, params)."""
    return afcjax.make(
        "airfoil", solver="openfoam", resolution="coarse", episode_steps=12, development_time=18, processes=2
    )
