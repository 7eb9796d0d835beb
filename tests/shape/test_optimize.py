import csv
import json

import jax
import numpy as np
import pytest

import afcjax
from afcjax import geometry, shape, workflows
from afcjax.cli import main

pytestmark = pytest.mark.slow

SMALL = {"resolution": "coarse", "check": "coarse", "freedom": 1.0, "iterations": 3, "batch": 2}


def test_joint_design_from_end_to_end_after_an_interruption(tmp_path, monkeypatch, capsys):
    def interrupt(stage, done, total):
        if done == 2:
            raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    geometry.save(geometry.from_coordinates(geometry.load("NACA0012").coordinates, "My <b>wing</b>"), "wing.dat")
    with pytest.raises(KeyboardInterrupt):
        workflows.optimize("wing.dat", objective="controlled-return", progress=interrupt, **SMALL)
    asked, ask = [], shape.ask
    monkeypatch.setattr(shape, "ask", lambda search, count: asked.append(len(search.values)) or ask(search, count))
    options = [word for name, value in SMALL.items() for word in (f"--{name}", str(value))]
    assert main(["optimize", "wing.dat", "--objective", "controlled-return", *options, "--json"]) == 0
    result, folder = json.loads(capsys.readouterr().out), tmp_path / "wing-optimize"
    assert asked == [8, 10]
    assert result["controlled"]["return"] > result["baseline_controlled"]["return"] > 1.5 * result["baseline"]["return"]
    assert result["best"]["thickness"] >= result["baseline"]["thickness"] and result["best"]["camber"] > -0.006

    controlled = result["controlled"]
    assert controlled["gain"] == pytest.approx(controlled["return"] - result["baseline"]["return"])
    assert 0 < controlled["intervals"]["gain_net_of_power"][0] < controlled["gain"] and controlled["power"] > 0

    best, lines = geometry.load(folder / "best.dat"), (folder / "best.dat").read_text(encoding="utf-8").splitlines()
    assert best.thickness == pytest.approx(result["best"]["thickness"], abs=1e-6) and len(lines) < 200
    env, params = afcjax.make("airfoil", airfoil=best, resolution="coarse")
    again = afcjax.rollout(jax.random.key(3), env, params, afcjax.load_controller(folder)).total
    assert again == pytest.approx(result["controlled"]["return"], rel=0.1)
    with (folder / "samples.csv").open(encoding="utf-8", newline="") as file:
        np.testing.assert_allclose(
            [float(row["objective"]) for row in csv.DictReader(file)], result["values"], rtol=1e-5
        )
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "My &lt;b&gt;wing" in page and page.count("<img") == 8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"objective": "beauty"}, "unknown objective"),
        ({"thickness": (0.2, 0.3)}, "allow no section"),
        ({"objective": "controlled-return", "alpha": 5.0}, "needs an operator for this flow: alpha is 5"),
        ({"iterations": 10**6}, "iterations times batch"),
        ({"check": "best"}, "unknown resolution"),
        ({"problem": "cylinder"}, "needs a flow past a section"),
    ],
)
def test_an_impossible_design_is_refused_before_any_work(options, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        workflows.optimize(out=tmp_path / "out", **{"problem": "NACA0012", "resolution": "coarse"} | options)
    assert not (tmp_path / "out").exists()


def test_a_users_parts_and_changed_params_move_to_each_section():
    jets = [afcjax.envs.Jet(0.1, side="lower")]
    env, params = afcjax.envs.build("airfoil", resolution="coarse", actuators=jets, reward=lambda readings: readings.cl)
    posed = workflows.problems.problem_from((env, params.replace(alpha=7.0)), {})
    moved = workflows.problems.on_section(posed, geometry.load("NACA4412"))
    other = moved.env.task("NACA0020")
    assert (moved.env, moved.params.alpha, other.alpha, other.jet_sides) == (env, 7, 7, params.jet_sides)
    assert [moved.params.thickness, other.thickness] == pytest.approx([0.12, 0.2], abs=1e-3)
    with pytest.raises(ValueError, match="no wrapper"):
        workflows.optimize((afcjax.envs.RateLimit(env, 0.1), params))
