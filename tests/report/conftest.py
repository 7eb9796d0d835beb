import numpy as np
import pytest
from scipy.spatial import Delaunay

from afcjax.core.scores import Score
from afcjax.report import Case, ControlReport
from afcjax.report.field import on_o_grid
from afcjax.snapshot import Snapshot

RINGS, RAYS, STEPS = 14, 24, 8
TIME = np.arange(1, STEPS + 1, dtype=np.float32) / 10
NOSE_UP = np.exp(-1j * np.radians(20))


@pytest.fixture(scope="session")
def nodes():
    """(rings, rays) confocal ellipses around a 12% thick one of unit chord."""
    xi = np.linspace(np.arctanh(0.12), 4.8, RINGS)[:, None]
    theta = 2 * np.pi * (np.arange(RAYS) + 0.5) / RAYS
    return 0.5 + 0.5 * np.cosh(xi + 1j * theta) / np.cosh(xi[0])


@pytest.fixture(scope="session")
def make_score():
    def make(returns, label="", **means):
        returns = np.array(returns, dtype=float)
        values = {"return": returns} | {name: mean + 0 * returns for name, mean in means.items()}
        starts = np.arange(len(returns))[:, None]
        return Score(values, starts, np.hstack([starts, starts]), label=label)

    return make


@pytest.fixture(scope="session")
def make_report(nodes, make_score):
    """Builds a small report, with jets on the upper surface but for the last, and a tap and a wake probe.

    `uncontrolled`, `constant` and `controlled` take changes to that case's fields, its `returns`, `label` or `means`.
    """

    def make_case(label, level, n_jets, changes):
        changes = dict(changes or {})
        means = {"cl": level, "cd": 0.5, "cm": -0.05, "jet_cl": -0.1, "jet_cd": 0.02, "net_cl": level - 0.1}
        means |= {"net_cd": 0.52, "power": 0.04 * (level - 1), "momentum_coefficient": 0.03 * (level - 1)}
        returns = changes.pop("returns", 100 * level + np.array([-1.0, 0.0, 1.0]))
        jets = nodes[0, np.append(np.arange(n_jets - 1) % 11, 18)]
        film = on_o_grid(NOSE_UP * nodes.T, {})
        film = film._replace(
            fields={"vorticity": 5 * np.sin(level * film.points.real + TIME[1::2, None])},
            actuators=NOSE_UP * jets,
            actuator_directions=NOSE_UP * 1j * np.sign(jets.imag),
            sensors=NOSE_UP * np.array([nodes[0, 4], 1.5 + 0.2j]),
        )
        histories = {"cl": level + np.sin(TIME), "cd": 0.5 + TIME, "jet_cl": -TIME, "jet_cd": TIME / 4}
        fields = {
            "score": make_score(returns, changes.pop("label", label), **means | changes.pop("means", {})),
            "time": TIME,
            "rewards": level - TIME,
            "actions": np.outer(TIME, np.linspace(-1, 1, n_jets)) * (level > 1),
            "histories": {"power": TIME**2, "cm": -TIME / 8} | histories,
            "surface_cp": -level * nodes[0].imag,
            "film": film,
            "frame_times": TIME[1::2],
        }
        return Case(**fields | changes)

    def make(n_jets=3, uncontrolled=None, constant=None, controlled=None, every=None, **changes):
        every = every or {}
        fields = {
            "title": "Ellipse",
            "method": "ppo",
            "notes": (),
            "settings": {"Reynolds number": "1000"},
            "learning_curve": np.array([90.0, 150.0, 195.0]),
            "uncontrolled": make_case("Uncontrolled", 1.0, n_jets, every | (uncontrolled or {})),
            "constant": make_case("Best constant", 1.5, n_jets, every | {"film": None} | (constant or {})),
            "controlled": make_case("Controlled", 2.0, n_jets, every | (controlled or {})),
            "constant_action": np.linspace(-1, 1, n_jets),
            "has_jets": True,
        }
        return ControlReport(**fields | changes)

    return make


@pytest.fixture(scope="session")
def two_bodies():
    """Two circles in a channel, on triangles in no order. The velocity is (y, x), and `vorticity` is x - y."""
    places = np.random.default_rng(0).uniform([-3, -2], [15, 2], (600, 2))
    x, y = places.T
    circle = np.exp(2j * np.pi * np.arange(16) / 16) / 2
    fields = {"u": y, "v": x, "vorticity": x - y}
    return Snapshot(x + 1j * y, Delaunay(places).simplices, fields, (circle, circle + 2), sensors=np.array([9 + 1j]))
