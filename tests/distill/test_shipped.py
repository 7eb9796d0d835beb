import dataclasses
import json
from importlib import resources
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from afcjax import distill, envs
from afcjax.workflows import evaluating
from afcjax.workflows.recipes import recipes


@pytest.fixture(scope="module")
def operator():
    return distill.pretrained("airfoil")


@pytest.mark.parametrize("name", ["airfoil", "viv"])
def test_it_is_small_and_says_how_it_was_made(name):
    made, recipe = distill.pretrained(name).provenance, recipes()[name]
    files = Path(str(resources.files("afcjax.distill") / "shipped" / name)).rglob("*")
    assert sum(file.stat().st_size for file in files if file.is_file()) < 5e6
    assert made["command"] == f"afcjax rebuild {name} --seed 0 --out DIR" and 0 < made["seconds"] < 3 * 3600
    assert made["config"] == json.loads(json.dumps(recipe.config.settings))
    with pytest.raises(ValueError, match="there is one for airfoil and viv"):
        distill.pretrained("wing")


@pytest.mark.parametrize("wiring", [np.eye(3), -np.eye(3), [[0, 0, 1], [-1, 0, 0], [0, 1, 0]]])
def test_it_beats_the_best_constant_action_however_it_is_wired(operator, coarse, key, wiring):
    env, params = coarse[0], coarse[1].replace(wiring=jnp.array(wiring, float), sensor_noise=jnp.array(0.02))
    assert operator.outside(env, params) == []
    # No control returns 135, and the best constant action 214.
    assert distill.evaluate(key, operator, env, params, episodes=2).returns[-1] > 214


def test_the_viv_operator_finds_the_actuators_sign_and_gain(viv, key):
    (env, params), operator = viv, distill.pretrained("viv")
    tasks = [params.replace(wiring=jnp.full((1, 1), gain)) for gain in (-1.4, -0.6, 0.6, 1.4)]
    for task in tasks:
        assert operator.outside(env, task) == []
        last = distill.evaluate(key, operator, env, task, episodes=3).episodes
        assert env.suppression(task, jax.tree.map(lambda values: values[-1], last.info)) > 0.95
        assert last.total[-1] > -30


def test_named_sections_are_evaluated_in_the_usual_flow(operator):
    problem = evaluating._own_problem(operator, True, {})[0]
    tasks, names = evaluating._on_sections(problem, ["NACA0012"])
    assert (tasks.reynolds, tasks.alpha, tasks.sensor_noise, names) == (1000, 20, 0, ["NACA 0012"])
    assert problem.env.recipe["resolution"] == "standard"


@pytest.mark.parametrize("section", ["NACA0006", "NACA0012", "NACA4412", "NACA9424", "NACA23012"])
def test_it_covers_ordinary_sections(operator, coarse, section):
    for alpha, reynolds in (14, 600), (24, 1400):
        assert operator.outside(coarse[0], coarse[0].task(section, alpha=alpha, reynolds=reynolds)) == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("thickness", 0.3),
        ("camber", -0.03),
        ("alpha", 10.0),
        ("reynolds", 300.0),
        ("jet_positions", jnp.array([0.1, 0.5, 0.75])),
        ("probe_positions", jnp.linspace(0.1, 0.9, 10)),
        ("action_weight", 0.0),
        ("lift_to_drag_weight", 1.0),
        ("wiring", 0.5 * jnp.eye(3)),
        ("wiring", jnp.eye(3)[jnp.array([0, 0, 2])]),
        ("sensor_noise", 0.2),
        ("alpha", np.nan),
    ],
)
def test_it_names_what_lies_outside_its_training(operator, coarse, name, value):
    (reason,) = operator.outside(coarse[0], coarse[1].replace(**{name: value}))
    assert reason.startswith(name)


class Negated(envs.Wrapper):
    def step(self, key, state, action, params):
        step = super().step(key, state, action, params)
        return step._replace(reward=-step.reward)


def subclassed(env):
    class Inverted(type(env)):
        def effect(self, params, action):
            return -super().effect(params, action)

    return Inverted(**vars(env))


@pytest.mark.parametrize("name", ["airfoil", "viv"])
@pytest.mark.parametrize(
    "changed",
    [
        lambda env: envs.ActuatorDelay(env, 3),
        lambda env: envs.RateLimit(env, 0.05),
        lambda env: envs.SensorNoise(env, 0.5),
        lambda env: envs.PowerPenalty(env, 1.0),
        Negated,
        subclassed,
    ],
)
def test_what_it_cannot_see_into_is_outside(name, changed):
    operator, (env, params) = distill.pretrained(name), envs.build(name, episode_steps=50)
    assert operator.outside(env, params) == []
    (reason,) = operator.outside(changed(env), params)
    assert type(changed(env)).__name__ in reason


def test_another_time_step_is_outside():
    operator, (env, params) = distill.pretrained("viv"), envs.build("viv", substeps=3)
    assert operator.outside(env, params) == []
    assert operator.outside(*envs.build("viv", time_step=0.1)) == [
        "time_step is 0.1, and the operator was trained for 0.5"
    ]
    assert operator.outside(dataclasses.replace(env, solver=dataclasses.replace(env.solver, interval=0.1)), params)
