"""A controller runs only with the sensors and actuators that it was made for."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Clock

import afcjax
from afcjax import distill, dqn, envs, ppo
from afcjax.agents import Constant

pytestmark = pytest.mark.usefixtures("quick_compilation")


class Probed(Clock):
    """Its params are the place of its probe."""

    def interface(self, params):
        return {"probe": params}


def test_a_stored_policy_refuses_other_probes(key, tmp_path):
    env, own, other = envs.SensorNoise(Probed(episode_steps=4), 0.1), jnp.float32(0.3), jnp.float32(0.4)
    afcjax.save_controller(ppo.train(key, env, own, ppo.Config(episodes=1, hidden=())).controller, tmp_path)
    controller = afcjax.load_controller(tmp_path)
    with pytest.raises(ValueError, match=r"made for probe \(0.3\), not \(0.4\)"):
        afcjax.rollout(key, env, other, controller)
    with pytest.raises(ValueError, match="this one has none"):
        afcjax.rollout(key, Clock(episode_steps=4), own, controller)
    traced = jax.vmap(lambda params: afcjax.rollout(key, env, params, controller).total)(jnp.stack([own, other]))
    np.testing.assert_array_equal(traced, [4, np.nan])
    assert afcjax.rollout(key, env, other, controller.replace(interface=None)).total == 4


def test_a_stored_greedy_policy_refuses_other_levels(key, tmp_path):
    plain = Clock(episode_steps=4)
    env = envs.Discretize(plain, 5)
    afcjax.save_controller(dqn.train(key, env, 1.0, dqn.Config(episodes=1, hidden=())).controller, tmp_path)
    controller = afcjax.load_controller(tmp_path)
    standalone = controller.replace(actions=env.actions(1.0))
    assert afcjax.rollout(key, env, 1.0, controller).total == afcjax.rollout(key, plain, 1.0, standalone).total == 4
    for other in envs.Discretize(plain, 3), envs.Discretize(plain, 9), plain:
        with pytest.raises(ValueError, match="chooses among 5 actions"):
            afcjax.rollout(key, other, 1.0, controller)
    with pytest.raises(ValueError, match="without Discretize"):
        afcjax.rollout(key, env, 1.0, standalone)


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("airfoil", "probe_positions"),
        ("airfoil", "jet_positions"),
        ("cylinder", "probe_points"),
        ("synthetic-jet", "foil_probes"),
        ("synthetic-jet", "wake_probes"),
    ],
)
def test_each_flow_names_its_places(name, field):
    env, params = envs.build(name, resolution="coarse")
    controller = Constant(jnp.zeros(env.action_space(params).shape)).made_for(env, params)
    assert controller.fits(env, params.replace(reynolds=90.0))
    with pytest.raises(ValueError, match=f"made for {field}"):
        controller.require_fit(env, params.replace(**{field: getattr(params, field) + 0.01}))


def test_a_stored_operator_keeps_its_places(tmp_path):
    env, params = envs.build("airfoil", resolution="coarse")
    afcjax.save_controller(distill.pretrained("airfoil").made_for(env, params), tmp_path)
    with pytest.raises(ValueError, match="made for probe_positions"):
        afcjax.load_controller(tmp_path).require_fit(env, env.task(probe_positions=np.linspace(0.1, 0.9, 10)))
