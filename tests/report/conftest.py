import numpy as np
import pytest

from afcjax.report import Case, ControlReport

RINGS, RAYS, STEPS = 14, 24, 8


@pytest.fixture(scope="session")
def nodes():
    """Confocal ellipses around a 12% thick one of unit chord."""
    xi = np.linspace(np.arctanh(0.12), 4.8, RINGS)[:, None]
    theta = 2 * np.pi * (np.arange(RAYS) + 0.5) / RAYS
    return 0.5 + 0.5 * np.cosh(xi + 1j * theta) / np.cosh(xi[0])


@pytest.fixture(scope="session")
def make_report(nodes):
    """Builds a small report. `uncontrolled`, `constant` and `controlled` take changes to that case's fields."""

    def make_case(label, level, n_jets, changes):
        time = np.arange(1, STEPS + 1, dtype=np.float32) / 10
        frame_times = time[1::2]
        fields = {
            "label": label,
            "returns": 100 * level + np.array([-1.0, 0.0, 1.0]),
            "cl": level,
            "cd": 0.5,
            "jet_cl": -0.1,
            "jet_cd": 0.02,
            "time": time,
            "cl_history": level + np.sin(time),
            "cd_history": 0.5 + time,
            "jet_cl_history": -time,
            "jet_cd_history": time / 4,
            "reward_history": level - time,
            "jets": np.outer(time, np.linspace(-1, 1, n_jets)) * (level > 1),
            "surface_cp": -level * nodes[0].imag,
            "vorticity": 5 * np.sin(level * nodes.real + frame_times[:, None, None]),
            "frame_times": frame_times,
        }
        return Case(**fields | changes)

    def make(n_jets=3, uncontrolled=None, constant=None, controlled=None, **changes):
        no_field = {"vorticity": None, "frame_times": None}
        fields = {
            "title": "Ellipse",
            "method": "ppo",
            "notes": (),
            "settings": {"Reynolds number": "1000"},
            "nodes": nodes,
            "alpha": 20.0,
            "jet_positions": np.linspace(0.25, 0.75, n_jets),
            "probe_positions": np.linspace(0.1, 0.9, 5),
            "learning_curve": np.array([90.0, 150.0, 195.0]),
            "uncontrolled": make_case("Uncontrolled", 1.0, n_jets, uncontrolled or {}),
            "constant": make_case("Best constant", 1.5, n_jets, no_field | (constant or {})),
            "controlled": make_case("Controlled", 2.0, n_jets, controlled or {}),
            "constant_action": np.linspace(-1, 1, n_jets),
        }
        return ControlReport(**fields | changes)

    return make
