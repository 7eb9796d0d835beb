"""`make` chooses a grid that holds the setting."""

import pytest

from afcjax.envs import build, build_for
from afcjax.workflows import simulate


@pytest.mark.slow
def test_coarse_has_the_forces_of_the_fine_grid_deep_in_stall():
    found = simulate("NACA0012", alpha=30, reynolds=1400, resolution="coarse")
    assert found.cl == pytest.approx(1.67, rel=0.1)


@pytest.mark.parametrize(
    ("resolution", "settings", "shape"),
    [
        ("coarse", {"alpha": 24, "reynolds": 1400}, (64, 40)),
        ("coarse", {"alpha": -25, "reynolds": 800}, (96, 64)),
        ("coarse", {"alpha": 45, "reynolds": 400}, (64, 40)),
        ("coarse", {"alpha": 20, "reynolds": 1800}, (96, 64)),
        ("coarse", {"alpha": -31, "reynolds": 1800}, (240, 160)),
        ("standard", {"alpha": 40, "reynolds": 1000}, (96, 64)),
        ("standard", {"alpha": -44, "reynolds": 650}, (192, 128)),
        ("standard", {"alpha": 28, "reynolds": 1300}, (192, 128)),
        ("standard", {"alpha": 20, "reynolds": 1800}, (144, 96)),
        ("coarse", {"alpha": 20, "reynolds": 400, "mach": 0.2}, (64, 40)),
        ("coarse", {"alpha": 8, "reynolds": 900, "mach": 0.2}, (96, 64)),
        ("standard", {"alpha": -24, "reynolds": 1000, "mach": 0.1}, (144, 96)),
    ],
)
def test_a_finer_grid_takes_over_where_a_coarser_one_fails(resolution, settings, shape):
    assert build("airfoil", resolution=resolution, **settings)[0].solver.scheme.grid.shape == shape


def test_an_environment_refuses_angles_beyond_its_grid(key):
    env = build("airfoil", resolution="coarse")[0]
    with pytest.raises(ValueError, match="alpha must lie between -24 and 24 degrees above Re 450 on this grid"):
        env.task(alpha=30.0)
    assert env.task(alpha=30.0, reynolds=400.0).alpha == 30
    steep = build_for("airfoil", {"alpha": (-30, 10)}, resolution="coarse")[0]
    assert steep.sample_tasks(key, 4, alpha=(-30, 10)).mesh.nodes.shape == (4, 96, 64)
    assert build_for("airfoil", {"alpha": (14, 24)}, resolution="coarse")[0].recipe["settings"] == {}
