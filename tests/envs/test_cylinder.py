import jax.numpy as jnp
import numpy as np
import pytest

import afcjax
from afcjax.agents import Constant
from afcjax.solvers.conformal.scheme import wall_velocity


@pytest.fixture(scope="module")
def cylinder():
    return afcjax.make("cylinder", resolution="coarse")


def test_the_jets_are_opposed_and_deliver_the_stated_flow_rate(cylinder):
    env, params = cylinder
    outflow = wall_velocity(params.prepared.case.flow, env.effect(params, jnp.array([3.0]))).real
    top = np.asarray(params.mesh.wall.imag > 0)
    assert (outflow[top].sum(), outflow[~top].sum()) == pytest.approx((0.06, -0.06), rel=1e-4)
    assert np.average(params.mesh.wall.real[top], weights=outflow[top]) == pytest.approx(0.5, abs=0.02)


def test_without_control_only_the_lift_penalty_is_left(cylinder, key):
    env, params = cylinder
    episode = afcjax.rollout(key, env, params, Constant(jnp.zeros(1)))
    assert episode.total == pytest.approx(-0.2 * float(abs(episode.info["cl"]).sum()), abs=0.3)
    assert episode.info["cl"].std() == pytest.approx(0.222, rel=0.15)


def test_probes_read_the_velocity_field(cylinder, key):
    env, params = cylinder
    step = env.step(key, env.reset(key, params)[1], [0.4], params)
    at = env.fields(step.state, params, params.probe_points)
    assert step.observation.shape == env.observation_space(params).shape == (24,)
    np.testing.assert_allclose(step.observation, np.concatenate([at.u, at.v]), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"reynolds": 1000}, "reynolds must lie between 20 and 200"),
        ({"probe_points": [(0.5, 0.1)]}, "outside the body"),
        ({"probe_points": [1, 2]}, "probe_points must list"),
        ({"jet_flow_rate": 0.5}, "jet_flow_rate must lie"),
        ({"jet_positions": [0.2, 0.4]}, "unknown setting"),
    ],
)
def test_bad_settings_are_refused_by_name(options, cause):
    with pytest.raises(ValueError, match=cause):
        afcjax.make("cylinder", resolution="coarse", **options)
