"""An episode at rest is the flow that OpenFOAM gives in one unbroken run, though its solver restarts twice."""

import numpy as np
import pytest

from afcjax.solvers.openfoam import folders

pytestmark = pytest.mark.slow


@pytest.fixture
def moving(duct):
    duct.write(
        "constant/dynamicMeshDict",
        """dynamicFvMesh dynamicMotionSolverFvMesh; motionSolverLibs (fvMotionSolvers);
        motionSolver displacementLaplacian; diffusivity uniform;""",
    )
    duct.write(
        "0/pointDisplacement",
        """dimensions [0 1 0 0 0 0 0]; internalField uniform (0 0 0);
        boundaryField { ".*" { type slip; } defaultFaces { type empty; }
        bottom { type fixedValue; value $internalField; }
        top { type oscillatingDisplacement; amplitude (0 0.04 0); omega 3; value $internalField; } }""",
    )
    duct.edit("0/U", "top { type noSlip;", "top { type movingWallVelocity; value uniform (0 0 0);")
    return duct


def means(values, first, steps):
    """Over three actions of so many steps."""
    return values[first : first + 3 * steps].reshape(3, steps, -1).mean(axis=1)


@pytest.mark.parametrize("scheme", ["backward", "CrankNicolson 0.9", "Euler"])
def test_a_moving_wall_feels_no_jolt(moving, scheme):
    moving.edit("system/fvSchemes", "backward", scheme)
    forces, _ = moving.alone(1)
    moving.run()
    episode = moving.episode(solver_steps=2)
    np.testing.assert_allclose(episode.info["force"], means(forces, 13, 2), atol=1e-5)


@pytest.mark.parametrize("naming", ["timePrecision 2;", "timeFormat fixed; timePrecision 3;"])
def test_times_are_not_rounded_to_the_cases_folder_names(moving, naming):
    moving.control(f"deltaT 0.0123456; {naming}")
    (moving.folder / "0").rename(moving.folder / ("0.000" if "fixed" in naming else "0"))
    forces, _ = moving.alone(0.25)
    episode = moving.episode(solver_steps=1, development_steps=7)
    np.testing.assert_allclose(episode.info["force"], means(forces, 9, 1), atol=1e-5)


def test_fields_of_another_time_step_restart_at_first_order(duct):
    duct.run()
    episode = duct.episode(time_step=0.005)
    (duct.folder / "0.5/uniform/time").unlink()
    duct.control("deltaT 0.005;")
    _, probed = duct.alone(0.55)
    np.testing.assert_allclose(episode.next_observations, means(probed, 3, 2), atol=1e-5)


def test_actions_of_one_time_step_follow_on_from_the_first_observation(moving):
    _, probed = moving.alone(0.5)
    episode = moving.episode(solver_steps=1)
    np.testing.assert_allclose(episode.observations, means(probed, 2, 1), atol=1e-5)


def test_an_export_is_spaced_from_the_episodes_start(duct, key, tmp_path):
    duct.run()
    env, params = duct.make(solver_steps=3)
    state = env.reset(key, params)[1]
    for _ in range(2):
        state = env.step(key, state, np.zeros(1), params).state
    env.export(state, tmp_path / "episode", every=1)
    assert folders.times(tmp_path / "episode") == ["0.65", "0.8", "0.95"]
