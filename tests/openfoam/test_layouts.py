"""Which of a case's folders episodes begin from, whole or decomposed."""

import shutil

import numpy as np
import pytest

from afcjax.solvers.openfoam import folders

pytestmark = pytest.mark.slow

COLLATED = "-fileHandler", "collated"


def lay_out(case, paths):
    for path in paths.split():
        (case / path).parent.mkdir(parents=True, exist_ok=True)
        (case / path).touch()


@pytest.mark.parametrize(
    ("paths", "ranks", "latest"),
    [
        ("0/U 10/U processor0/2/U processor1/2/U", 1, "10"),
        ("0/U 10/U.gz processors2/2/U", 1, "10"),
        ("2/U processor0/2/U processor1/2/U", 2, "2"),
        ("0/U 3/vorticity processor0/2/U processor1/2/U", 2, "2"),
        ("0/U processor0/constant/polyMesh/points processor1/constant/polyMesh/points", 1, "0"),
        ("0/U processor0/1/U processor0/2/U processor1/1/U", 2, "1"),
        ("0/U processor0/1/U processor1/1/U processors4/2/U", 4, "2"),
        ("0/U processor0/3/U processor1/3/U processors4/2/U", 2, "3"),
        ("0/U processor0/0/U processor1/0/U processors2/2/U", 2, "2"),
        ("0/U processors4_0-1/2/U processors4_2-3/2/U", 4, "2"),
    ],
)
def test_the_latest_whole_flow_is_chosen(tmp_path, paths, ranks, latest):
    lay_out(tmp_path, paths)
    assert (folders.ranks(tmp_path), folders.times(tmp_path)[-1]) == (ranks, latest)


def test_two_decompositions_of_one_time_are_refused(tmp_path):
    lay_out(tmp_path, "processor0/1/U processor1/1/U processors4/1/U")
    with pytest.raises(ValueError, match="decomposed for 2 and 4 ranks"):
        folders.times(tmp_path)


def test_a_latest_time_without_a_velocity_is_refused(duct):
    lay_out(duct.folder, "7/vorticity")
    with pytest.raises(ValueError, match="no field U at its latest time, 7"):
        duct.make()


def test_a_serial_run_wins_over_an_earlier_decomposition(duct):
    duct.decompose(2)
    duct.run()
    _, probed = duct.alone(0.65)
    np.testing.assert_allclose(duct.episode().observations[0], probed[1:3].mean(axis=0), atol=1e-6)


@pytest.mark.parametrize(("decomposing", "running"), [(COLLATED, COLLATED), ((), COLLATED)], ids=["wholly", "partly"])
def test_a_case_collated_on_the_command_line_runs_and_exports(duct, key, tmp_path, decomposing, running):
    _, probed = duct.alone(0.75)
    duct.decompose(2, *decomposing)
    duct.run("pimpleFoam", *running, ranks=2)
    env, params = duct.make()
    step = env.step(key, env.reset(key, params)[1], np.zeros(1), params)
    np.testing.assert_allclose(step.observation, probed[13:15].mean(axis=0), atol=1e-4)
    shutil.rmtree(duct.folder)
    env.export(step.state, duct.folder, every=1)
    duct.run("reconstructPar", "-latestTime")
    assert (duct.folder / "0.7" / "U").exists()


def test_a_decomposed_case_has_the_same_snapshot(duct, key):
    def points_and_fields():
        env, params = duct.make()
        snapshot = env.snapshot(env.reset(key, params)[1], params)
        assert snapshot.outlines == ()
        return np.array([snapshot.points.real, snapshot.points.imag, *snapshot.fields.values()])

    whole = points_and_fields()
    duct.decompose(2)
    np.testing.assert_allclose(points_and_fields(), whole, atol=1e-3)


def test_a_three_dimensional_case_has_no_snapshot(duct, key):
    duct.edit("system/blockMeshDict", "patches (", "defaultPatch { name sides; type wall; } patches (")
    duct.edit("system/blockMeshDict", " 6 1)", " 6 2)")
    duct.run("blockMesh")
    env, params = duct.make(probes=[(0.3, 0.45, 0.3)])
    with pytest.raises(ValueError, match=r"only a 2-D case.*env\.export"):
        env.snapshot(env.reset(key, params)[1], params)
