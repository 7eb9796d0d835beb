import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import afcjax
from afcjax import envs
from afcjax.agents import Constant
from afcjax.cli import main
from afcjax.envs.identity import identity
from afcjax.solvers.statistics import force_statistics

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def paper():
    return afcjax.make("synthetic-jet")


def settled(env, episode):
    return force_statistics(
        *(episode.info[f"{name}_history"][5:].ravel() for name in ("cl", "cd")), env.solver.interval
    )


def test_the_papers_case_agrees_with_rho_pimple_foam(paper, key):
    env, params = paper
    off, on = (afcjax.rollout(key, env, params, Constant(jnp.array([action]))) for action in (0.0, 1.0))
    forces = settled(env, off)
    assert (forces.cl, forces.cd, forces.strouhal) == pytest.approx((0.899, 0.858, 0.231), rel=0.01)
    assert forces.cl_amplitude == pytest.approx(0.066, rel=0.1)
    assert settled(env, on).cl - forces.cl == pytest.approx(-0.011, rel=0.15)
    assert env.action_time * forces.strouhal == pytest.approx(1, rel=0.01)
    np.testing.assert_allclose(on.rewards, 3 - (on.info["cd"] + 0.2 * abs(on.info["cl"])), rtol=1e-6)
    assert off.rewards.shape == (25,) and np.hypot(on.info["jet_cl"], on.info["jet_cd"])[-1] == pytest.approx(
        0.0024, rel=0.01
    )


def test_the_papers_jet_only_blows_at_21_levels(paper):
    env, params = paper
    levels = envs.Discretize(env, 21).actions(params)
    np.testing.assert_allclose(
        jax.vmap(env.effect, (None, 0))(params, levels)[:, 0], np.linspace(0, 0.3, 21), atol=1e-7
    )
    assert env.effect(params, jnp.array([-1.0])) == 0


def test_sensors_read_the_flow_where_they_are_said_to_be(paper, key):
    env, params = paper
    points = np.asarray(env.sensor_points(params))
    np.testing.assert_allclose(points[[2, 7]], [0.5 + 0.133j, 0.5 - 0.133j], atol=2e-3)
    np.testing.assert_allclose(points[11], 0.5 + np.exp(1j * np.radians(35)), atol=1e-6)
    episode = afcjax.rollout(key, env, params, Constant(jnp.zeros(1)))
    at = env.fields(env.reset(jax.random.split(key)[0], params)[1], params, np.column_stack([points.real, points.imag]))
    # A reading is a mean over a tenth of a period.
    np.testing.assert_allclose(episode.observations[0], np.concatenate([at.pressure, at.u, at.v]), atol=0.15)
    assert 0.96 < at.density.min() < at.density.max() < 1.03


@pytest.mark.parametrize(("placement", "places"), [("foil", 10), ("wake", 12), ("full", 22)])
@pytest.mark.parametrize(("variables", "each"), [("pressure", 1), ("velocity", 2), ("both", 3)])
def test_every_choice_of_sensors_has_its_shape_and_rebuilds(placement, places, variables, each, key):
    env, params = envs.build(
        "synthetic-jet", preset="feedback", placement=placement, variables=variables, reward="signed"
    )
    assert env.observation_space(params).shape == (places * each,)
    assert jax.eval_shape(lambda params: env.reset(key, env.prepare(params))[0], params).shape == (places * each,)
    again = envs.rebuild(json.loads(json.dumps(identity(env)["environment"])), env.episode_steps)
    assert again == env and again.task().lift_weight == pytest.approx(0.2) and again.task().jet_speed == 1


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("synthetic-jet", {"mach": 0.8}, "mach must lie between 0.05 and 0.5"),
        ("synthetic-jet", {"mach": 0.0}, "mach must lie between"),
        ("synthetic-jet", {"reynolds": 3000}, "reynolds must lie between 40 and 1400"),
        ("synthetic-jet", {"reynolds": 1000}, "alpha must lie between -25 and 25"),
        ("synthetic-jet", {"gamma": 1.0}, "gamma must lie between"),
        ("synthetic-jet", {"jet_speed": 2.0, "mach": 0.3}, "speed times mach"),
        ("synthetic-jet", {"placement": "tail"}, "unknown placement 'tail'"),
        ("synthetic-jet", {"preset": "mine"}, "unknown preset 'mine'"),
        ("synthetic-jet", {"action_time": 0}, "action_time"),
        ("synthetic-jet", {"wake_probes": [(0.1, 0.0)]}, "wake_probes must lie"),
        ("airfoil", {"mach": 0.5}, "mach must lie between 0.05 and 0.35"),
        ("airfoil", {"mach": 0.5, "reynolds": 5000, "resolution": "fine"}, "alpha must lie between -3 and 3"),
        ("airfoil", {"gamma": 1.4}, "gamma is for a gas"),
        ("cylinder", {"mach": 0.2, "reynolds": 300}, "reynolds must lie between 20 and 200"),
    ],
)
@pytest.mark.usefixtures("quick_compilation")
def test_what_lies_outside_the_solvers_range_is_refused(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        envs.build(name, **options)


def test_a_new_mach_number_needs_a_new_preparation(paper, coarse, key):
    with pytest.raises(ValueError, match="prepare"):
        paper[0].reset(key, paper[1].replace(mach=0.3))
    with pytest.raises(ValueError, match="mach must be given to make"):
        coarse[0].prepare(coarse[1].replace(mach=0.3))


def test_the_cylinder_in_a_gas_from_the_command_line(capsys):
    assert main(["simulate", "cylinder", "--mach", "0.2", "--reynolds", "40", "--resolution", "coarse", "--json"]) == 0
    forces = json.loads(capsys.readouterr().out)
    assert forces["cd"] == pytest.approx(1.53, rel=0.02) and forces["strouhal"] is None
