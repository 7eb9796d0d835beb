"""Problems in TOML files and in the registry, through Python, the commands and Gymnasium."""

import json
import textwrap

import gymnasium
import jax
import numpy as np
import pytest

import afcjax
import afcjax.gym
from afcjax import envs, geometry
from afcjax.cli import main
from afcjax.core import registry
from afcjax.envs import Forces, Jet, PressureTap, Probe
from afcjax.workflows.problems import PROBLEM_FILE, load_problem, problem_from, save_problem

pytestmark = pytest.mark.usefixtures("quick_compilation")

RIG = """\
problem = "airfoil"
airfoil = "wings/flügel 1.dat"
alpha = 12
resolution = "coarse"
reward = "track-lift"
target_lift = 0.8
zero_net_flux = false
wrappers = [{ kind = "actuator-delay", steps = 2 }]

[[actuators]]
position = 0.1
bounds = [-1, 0]

[[actuators]]
position = 0.85
side = "lower"
angle = 45

[[sensors]]
kind = "pressure-tap"
position = 0.05

[[sensors]]
kind = "probe"
x = 1.3
y = 0.1
quantity = "u"

[[sensors]]
kind = "forces"
"""
MY_PROBLEM = """\
import afcjax
from afcjax import envs


def build(**options):
    usual = {"alpha": 8.0, "resolution": "coarse", "episode_steps": 5}
    parts = {"actuators": [envs.Jet(0.7, side="lower")], "sensors": [envs.Probe(1.2, 0.0, "v"), envs.Forces()]}
    return envs.build("airfoil", reward=lambda readings: readings.cl - readings.power, **usual | parts | options)


afcjax.register("my-problem", build)
"""


@pytest.fixture
def rig_file(tmp_path):
    (tmp_path / "wings").mkdir()
    geometry.save(geometry.load("NACA4412"), tmp_path / "wings" / "flügel 1.dat")
    (tmp_path / "rig.toml").write_text(RIG, encoding="utf-8")
    return tmp_path / "rig.toml"


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "PROBLEMS", dict(registry.PROBLEMS))


def assert_same_problem(one, other):
    assert one[0] == other[0]
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4), one[1], other[1])


def test_a_file_states_what_python_does(rig_file):
    env, params = envs.build(
        "airfoil",
        airfoil="NACA4412",
        alpha=12,
        resolution="coarse",
        reward="track-lift",
        target_lift=0.8,
        zero_net_flux=False,
        actuators=[Jet(0.1, bounds=(-1, 0)), Jet(0.85, "lower", 45)],
        sensors=[PressureTap(0.05), Probe(1.3, 0.1, "u"), Forces()],
    )
    assert_same_problem(envs.build(rig_file), (envs.ActuatorDelay(env, 2), params))
    assert envs.build(rig_file, alpha=5.0)[1].alpha == 5


def test_a_file_from_windows_is_the_same_problem(rig_file):
    clean = envs.build(rig_file)
    rig_file.write_bytes(RIG.replace("\n", "\r\n").encode("utf-8-sig"))
    assert_same_problem(envs.build(rig_file), clean)


@pytest.mark.parametrize("source", ["rig", "viv", "cylinder", "synthetic-jet", "hydrogym-airfoil"])
def test_a_run_writes_a_file_that_states_its_problem(source, rig_file, tmp_path):
    env, params = problem_from(rig_file if source == "rig" else source, {})[1:]
    problem = problem_from((env, params.replace(sensor_noise=0.3)), {})
    (tmp_path / "run").mkdir()
    save_problem(tmp_path / "run", problem)
    (tmp_path / "wings" / "flügel 1.dat").unlink()
    assert_same_problem(envs.build(tmp_path / "run" / PROBLEM_FILE), problem[1:])
    assert_same_problem(load_problem(tmp_path / "run", {})[1:], problem[1:])


def test_a_function_is_stored_by_name_and_must_be_passed_again(tmp_path):
    def calm(readings):
        return -abs(readings.y)

    save_problem(tmp_path, problem_from("viv", {"reward": calm}))
    for load in lambda: load_problem(tmp_path, {}), lambda: envs.build(tmp_path / PROBLEM_FILE):
        with pytest.raises(ValueError, match="your function calm: pass reward again"):
            load()
    assert load_problem(tmp_path, {"reward": calm}).env.reward is calm


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("alpha = 12,5", "not valid TOML.*line 1"),
        ('alpha = "12"', "alpha must be"),
        ("alhpa = 12", "unknown setting 'alhpa'"),
        ('problem = "os:getcwd"', "unknown environment"),
        ('problem = "problem.toml"', "must name its problem"),
        ('reward = "os.getcwd"', "unknown reward"),
        ('solver = "openfoam"\nopenfoam = "."', "runs no code"),
        ('airfoil = "missing.dat"', "missing.dat"),
        ("airfoil = 12", "in quotes"),
        ("[actuators]\nposition = 0.1", "actuators must be a list"),
        ("[[actuators]]\nangle = 30", "position"),
        ("[[sensors]]\nposition = 0.1", "kind of sensors"),
        ('[[sensors]]\nkind = "sensor"\nfunction = "os.getcwd"', "function"),
        ('[[sensors]]\nkind = "pressure-tap"\nposition = 0.1\nalpha = 3', "alpha"),
        ('wrappers = [{ kind = "rate-limit", steps = 1 }]', "takes change"),
        ('problem = "viv"\ntime_step = "fast"', "time_step"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(text, cause, tmp_path):
    (tmp_path / "problem.toml").write_text(text)
    with pytest.raises(ValueError, match=cause):
        envs.build(tmp_path / "problem.toml")


@pytest.mark.usefixtures("own_registry")
@pytest.mark.parametrize("name", ["airfoil", "Synthetic_Jet", "my problem", "a.toml"])
def test_a_name_that_is_taken_or_malformed_is_refused(name):
    with pytest.raises(ValueError, match="name"):
        afcjax.register(name, lambda: envs.build("viv"))


@pytest.mark.slow
@pytest.mark.usefixtures("own_registry")
def test_a_registered_problem_works_everywhere(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(textwrap.dedent(MY_PROBLEM))

    def run(*arguments):
        assert main([*arguments, "--import", "mine.py", "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    off, on = (run("simulate", "my-problem", "--jets", jet) for jet in ("0", "1"))
    assert on["cl"] > off["cl"] and on["power"] > off["power"] == 0
    trained = run("train", "my-problem", "--episodes", "2", "--seeds", "1", "--compare", "--out", "trained")
    assert np.isfinite(trained["returns"]).all()
    found = run(
        "control",
        "my-problem",
        "--method",
        "ppo",
        "--episodes",
        "2",
        "--budget",
        "30",
        "--no-finer",
        "--alpha",
        "6",
        "--out",
        "found",
    )
    assert found["constant"]["return"] > found["uncontrolled"]["return"]
    assert envs.build(tmp_path / "found" / PROBLEM_FILE)[1].alpha == 6
    assert run("replay", "found")["uncontrolled"]["cl"] == pytest.approx(found["uncontrolled"]["cl"], rel=0.02)
    env = gymnasium.make("afcjax/MyProblem-v0")
    assert env.reset(seed=0)[0].shape == (3,)
    assert env.step(np.ones(1, np.float32))[4]["power"] > 0
