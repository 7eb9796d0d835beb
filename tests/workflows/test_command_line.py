import csv
import json
import runpy
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest

import afcjax
from afcjax import distill, geometry, workflows
from afcjax.cli import main
from afcjax.workflows import recipes

pytestmark = pytest.mark.slow

TITLE = '=HYPERLINK("x") <script>alert(1)</script> [/bold] $a_$'


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run


def as_json(outcome):
    status, out, _ = outcome
    assert status == 0
    return json.loads(out, parse_constant=pytest.fail)


def test_control_on_a_file_from_end_to_end(run, tmp_path):
    foil = geometry.from_coordinates(geometry.load("NACA23014").coordinates, TITLE)
    geometry.save(foil, "my wing.dat")
    (tmp_path / "my-wing-control").mkdir()
    (tmp_path / "my-wing-control" / "mine.txt").write_text("keep")
    outcome = run("control", "my wing.dat", "--resolution", "coarse", "--budget", 160, "--json")
    result, folder = as_json(outcome), tmp_path / "my-wing-control-2"
    assert "Searching" in outcome[2]
    assert (result["method"], result["stored"]) in (("gradient", "feedback"), ("periodic", "periodic"))
    assert result["out"] == folder.name and result["controlled"] == result[result["stored"]]
    assert result["episodes"] <= 160
    assert result["controlled"]["return"] > max(1.5 * result["uncontrolled"]["return"], result["constant"]["return"])
    assert result["controlled"]["gain"] > 0.98 * max(result[role]["gain"] for role in ("periodic", "feedback"))
    assert result["checks"]["on_rig"]["gain_kept"] > 0.8 and result["checks"]["finer"]["gain_kept"] > 0.8
    assert result["forcing"]["strouhal"] * result["forcing"]["period"] == pytest.approx(1)
    assert [entry.name for entry in (tmp_path / "my-wing-control").iterdir()] == ["mine.txt"]

    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "On the next finer grid (standard" in page and "Duty cycle" in page
    assert "&lt;script&gt;alert(1)" in page and "<script>alert" not in page
    with (folder / "forces.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 800
    assert rows[0]["airfoil"].endswith(TITLE) and not rows[0]["airfoil"].startswith("=")
    assert np.mean([float(row["cl"]) for row in rows[:200]]) == pytest.approx(result["uncontrolled"]["cl"], rel=0.02)

    env, params = afcjax.make("airfoil", airfoil=foil, resolution="coarse")
    again = afcjax.rollout(jax.random.key(5), env, params, afcjax.load_controller(folder))
    assert again.total == pytest.approx(result["controlled"]["return"], rel=0.1)

    assert run("export", folder, "--out", "rig/wing.py")[0] == 0
    act = runpy.run_path("rig/wing.py")["act"]
    exported = [act(observation) for observation in again.observations]
    np.testing.assert_allclose(exported, again.actions.clip(-1, 1), atol=1e-3)


def test_an_operator_is_compressed_for_export(run, coarse, key):
    operator = distill.evaluate(key, distill.pretrained("airfoil"), *coarse, episodes=2).controller
    afcjax.save_controller(operator, "run")
    returns = workflows.export("run", "wing.py", problem=coarse)
    free, own, kept = (np.mean(returns[role]) for role in ("uncontrolled", "controlled", "exported"))
    assert kept - free > 0.95 * (own - free)
    assert runpy.run_path("wing.py")["act"](np.zeros(10)).shape == (3,)


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize("method", ["sac", "gradient"])
def test_control_on_the_cylinder(run, tmp_path, method):
    options = "--resolution", "coarse", "--episodes", 2, "--episode-steps", 21, "--budget", 20, "--no-finer", "--json"
    result = as_json(run("control", "cylinder", "--method", method, *options))
    assert result["method"] == method
    assert result["uncontrolled"]["cd"] == pytest.approx(1.32, rel=0.05)
    assert "12 probes" in (tmp_path / "cylinder-control" / "report.html").read_text(encoding="utf-8")


@pytest.mark.usefixtures("quick_compilation")
def test_train_writes_a_curve_returns_and_controllers(run, tmp_path, viv, key):
    options = "--agent", "double-dqn", "--levels", 5, "--hidden", 16, "--compare", "uncontrolled", "constant"
    result = as_json(run("train", "viv", "--episodes", 40, "--seeds", 3, *options, "--out", "run", "--json"))
    returns = np.array(result["returns"])
    assert returns.shape == (3, 40) and len(set(returns[:, -1])) == 3
    assert (
        np.mean(result["scores"])
        > np.mean(result["baselines"]["constant"])
        > np.mean(result["baselines"]["uncontrolled"])
    )
    np.testing.assert_allclose(np.loadtxt("run/returns.csv", delimiter=",", skiprows=1)[:, 1:].T, returns, rtol=1e-6)
    assert (tmp_path / "run" / "learning-curve.png").read_bytes().startswith(b"\x89PNG")
    again = afcjax.rollout(key, *viv, afcjax.load_controller("run", seed=2)).total
    assert again == pytest.approx(np.mean(result["scores"][2]), rel=0.3)
    with pytest.raises(ValueError, match="from 0 to 2"):
        afcjax.load_controller("run", seed=3)
    readings = np.random.default_rng(0).normal(0, 0.3, (200, 6))
    assert run("export", "run", "--seed", 2, "--out", "third.py")[0] == 0
    written = runpy.run_path("third.py")["act"](readings)
    agrees = [np.array_equal(written, afcjax.load_controller("run", seed)(readings)) for seed in range(3)]
    assert agrees == [False, False, True]
    assert "from 0 to 2" in run("export", "run", "--seed", 3, "--out", "fourth.py")[2]


@pytest.mark.usefixtures("quick_compilation")
def test_a_recipe_is_rebuilt_once(run, monkeypatch):
    histories = {
        "problem": "viv",
        "tasks": 3,
        "episodes": 2,
        "episode_steps": 40,
        "time_step": 0.25,
        "observe_wake": False,
    }
    paper = distill.Config.paper(prefill=40, updates=2)
    config = replace(paper, architecture=replace(paper.architecture, width=8, layers=1, context=40), sequence=40)
    monkeypatch.setattr(recipes, "recipes", lambda: {"paper-viv": recipes.Recipe(histories, config)})
    made = as_json(run("rebuild", "paper-viv", "--out", "work", "--json"))
    assert np.isfinite(made["validation_return"]) and made["environment"]["time_step"] == 0.25
    assert as_json(run("rebuild", "paper-viv", "--out", "work", "--json")) == made
    operator = distill.load_operator(made["out"])
    assert (operator.sensors, operator.prefill, operator.teacher) == (4, 40, None)
    more = "--start", made["out"], "--preset", "paper", "--updates", 2, "--sequence", 40
    assert as_json(run("distill", "work/histories", *more, "--out", "more", "--json"))["start"]["loss"] == made["loss"]
    assert "other seed" in run("rebuild", "paper-viv", "--out", "work", "--seed", 1)[2]


@pytest.mark.usefixtures("quick_compilation")
def test_evaluate_writes_a_table_a_plot_and_resumes(run, tmp_path):
    command = "evaluate", "viv", "--tasks", 2, "--seeds", 2, "--unknown-wiring", "--compare", "fixed", "--out", "proof"
    result = as_json(run(*command, "--json"))
    assert list(result["returns"]) == ["uncontrolled", "fixed", "operator"]
    assert np.mean(result["returns"]["operator"]) > -50 > np.mean(result["returns"]["uncontrolled"])
    table = np.loadtxt("proof/rewired.csv", delimiter=",", skiprows=1, usecols=(2, 3, 4))
    np.testing.assert_allclose(table.T.reshape(3, 2, 2), list(result["returns"].values()), rtol=1e-6)
    assert (tmp_path / "proof" / "rewired.png").read_bytes().startswith(b"\x89PNG")
    assert "One fixed policy" in run(*command)[1]
    assert "other seeds" in run(*command, "--seeds", 3)[2]


def test_simulate(run):
    shedding = as_json(run("simulate", "NACA0012", "--resolution", "coarse", "--jets", 1, 1, 1, "--json"))
    assert [shedding[name] for name in ("cl", "cd", "strouhal")] == pytest.approx([0.882, 0.440, 0.528], rel=0.05)
    assert shedding["cl_amplitude"] == pytest.approx(0.245, rel=0.15)
    assert as_json(run("simulate", "NACA0012", "--resolution", "coarse", "--alpha", 0, "--json"))["strouhal"] is None
    assert "Jets applied: -1, 0, 1" in run("simulate", "NACA0012", "--resolution", "coarse", "--jets", -1, 0, 1)[1]


@pytest.mark.usefixtures("quick_compilation")
def test_collect_then_distill_then_control_with_ones_own_operator(run):
    small = "--resolution", "coarse", "--episode-steps", 20, "--jet-positions", 0.2, 0.6
    collect = (
        "collect",
        "airfoil",
        "--tasks",
        3,
        "--episodes",
        2,
        "--vary",
        "alpha",
        15,
        25,
        *small,
        "--out",
        "h",
        "--json",
    )
    returns = as_json(run(*collect))["returns"]
    assert np.shape(returns) == (3, 2)
    assert as_json(run(*collect))["returns"] == returns
    model = "--updates", 4, "--rounds", 1, "--width", 16, "--layers", 1, "--labels", "final", "--trials", 0
    made = as_json(run("distill", "h", "--out", "op", *model, "--json"))
    assert np.isfinite([made["loss"], made["validation_return"]]).all()
    coverage = {name: float(np.mean(bounds)) for name, bounds in distill.load_operator("op").coverage.items()}
    geometry.save(geometry.naca4(coverage["camber"], 0.4, coverage["thickness"]), "middle.dat")
    own = "--operator", "op", "--budget", 20, "--no-finer", "--json"
    result = as_json(run("control", "middle.dat", "--alpha", coverage["alpha"], *small, *own))
    assert result["method"] == "operator"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("control missing.dat", "missing.dat"),
        ("control prose.txt", "prose.txt"),
        ("control NACA4412 --out prose.txt", "already exists"),
        ("control NACA4412 --out .", "already exists"),
        ("control NACA4412 --reynolds 1e6", "reynolds must lie between 40 and 2000"),
        ("control NACA4412 --alpha nan", "--alpha: the value must be finite"),
        ("control NACA4412 --alpha steep", "--alpha"),
        ("control NACA4412 --episodes 0", "episodes"),
        ("control NACA4412 --budget 3", "budget must be a whole number, 20 or more"),
        ("control NACA4412 --noise -1", "noise must be"),
        ("control NACA4412 --episodes 1000000000", "at most 10,000,000"),
        ("control NACA4412 --lift-weight 1e39", "--lift-weight: the value must be finite, and at most 3.4e+38"),
        ("control NACA4412 --method operator --probe-positions 0.1", "trained for 10 sensors, not 1"),
        ("control NACA4412 --episode-steps 1000000", "at most 5000"),
        ("control NACA4412 --seed -1", "seed"),
        ("control NACA4412 --operator .", "holds no stored operator"),
        ("control NACA4412 --method magic", "--method"),
        ("simulate NACA4412 --jets 1 0", "jets must be 3"),
        ("simulate NACA4412 --jets 2 0 -2", "between -1 and 1"),
        ("simulate cylinder --jet-speed 1", "unknown setting"),
        ("collect wing --tasks 1 --episodes 1 --out h", "nor is it one of the problems airfoil"),
        ("collect airfoil --tasks 0 --episodes 1 --out h", "tasks"),
        ("collect airfoil --tasks 2 --episodes 1 --out h --vary alpha 0 inf", "alpha"),
        ("collect cylinder --tasks 2 --episodes 1 --out h --vary size 0 1", "unknown setting"),
        ("train viv --mass-ratio -5 --out run", "mass_ratio must be positive"),
        ("train viv --alpha 5 --out run", "unknown setting 'alpha'"),
        ("train viv --seeds 0 --out run", "seeds"),
        ("train viv --episodes 0 --out run", "episodes"),
        ("train viv --levels 5 --out run", "for DQN"),
        ("train viv --agent sac --targets hard --out run", "sac has no setting targets"),
        ("train viv --agent dqn --levels 1 --out run", "levels"),
        ("train viv --learning-rate -1 --out run", "learning_rate"),
        ("train viv --out prose.txt", "already exists"),
        ("train airfoil --airfoil missing.dat --out run", "missing.dat"),
        ("collect viv --tasks 2 --episodes 1 --out h --vary mass_ratio -1 1", "mass_ratio"),
        ("simulate NACA4412 --out case", "needs the solver 'openfoam'"),
        ("simulate NACA4412 --timeout 5", "timeout is an option of the solver 'openfoam'"),
        ("simulate NACA4412 --solver openfoam --openfoam .", "conda-forge"),
        ("simulate cylinder --solver openfoam", "only the solver 'native'"),
        ("replay .", "holds no stored controller"),
        ("distill . --out op", "holds no stored set of histories"),
        ("distill h --out op --start airfoil --width 32", "keeps its own width"),
        ("distill h --out op --rewiring 2", "rewiring must lie between 0 and 1"),
        ("evaluate .", "holds no stored operator"),
        ("evaluate viv NACA0012", "only for an airfoil operator"),
        ("evaluate viv --seeds 0", "seeds"),
        ("evaluate viv --compare magic", "unknown comparison 'magic'"),
        ("evaluate airfoil missing.dat", "missing.dat"),
        ("evaluate airfoil NACA0012 --jet-positions 0.2 0.6", "trained for 3 actuators, not 2"),
        ("evaluate airfoil NACA0012 --probe-positions 0.1", "trained for 10 sensors, not 1"),
        ("evaluate airfoil NACA0012 --out prose.txt", "already exists"),
        ("export . --out prose.txt", "already exists"),
        ("export . --out wing.py", "holds no stored controller"),
        ("collect viv --tasks 2 --episodes 1 --out h --memory 0.1", "memory must be at least"),
        ("collect viv --tasks 2 --episodes 1 --out h --hosts 2", "given together"),
        ("simulate NACA0012 --mach 0.9", "mach must lie between"),
        ("study --out s --seeds 1", "seeds"),
        ("optimize NACA0012 --freedom 0", "freedom"),
        ("optimize cylinder", "needs a flow past a section"),
        ("rebuild wing --out work", "invalid choice"),
        ("", "COMMAND"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(run, tmp_path, arguments, cause):
    (tmp_path / "prose.txt").write_text("Dear reader,\nthis is no airfoil.\n")
    status, out, err = run(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert [entry.name for entry in tmp_path.iterdir()] == ["prose.txt"]


def test_importing_is_light_and_changes_no_setting():
    script = """
import sys
from dataclasses import replace
import afcjax, afcjax.cli
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
from afcjax import distill, geometry, make
assert not {"distrax", "orbax", "matplotlib"} & set(sys.modules)
from afcjax import ppo, shape
assert {name: jax.config.values[name] for name in before} == before
afcjax.use_all_cores()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
