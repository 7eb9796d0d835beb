"""A user's own Flax modules, Optax optimizers and schedules."""

import json
from dataclasses import dataclass

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from toys import Clock, Toy, Tracking, TrackingParams

import afcjax
from afcjax import distill, dqn, gradient, ppo, sac
from afcjax.agents import LiveController, Policy, graphs
from afcjax.agents.identity import plain
from afcjax.agents.learning import Experience
from afcjax.agents.normalization import Moments
from afcjax.agents.replay import Replay
from afcjax.envs import Box, Discretize, Step

pytestmark = pytest.mark.usefixtures("quick_compilation")

LEARNERS = {"ppo": ppo, "sac": sac, "gradient": gradient, "dqn": dqn}
TRACKING = Tracking(episode_steps=8)
TASK = TrackingParams(jnp.array(0.8), jnp.array(1.0), jnp.array(-1.0))


class Residual(nn.Module):
    widths: list

    @nn.compact
    def __call__(self, x, train=False):
        for width in self.widths:
            x = nn.Dense(width)(x)
            x = x + nn.Dropout(0.5, deterministic=not train)(nn.gelu(nn.LayerNorm()(x)))
        return x


class Batched(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.elu(nn.Conv(2, (3,))(x[:, jnp.array([2, 0, 1]), None]))
        x = nn.SelfAttention(1)(x)
        return nn.softplus(nn.Dense(4)(x.reshape(x.shape[0], -1))), jnp.stack([x.max(), x[0, -1, 0]])[None]


class Stacked(nn.Module):
    def setup(self):
        self.encoder = nn.Dense(4)
        self.cell = nn.LSTMCell(3)

    def initialize_carry(self, rng, input_shape):
        return {"cell": self.cell.initialize_carry(rng, input_shape), "last": jnp.zeros(input_shape)}

    def __call__(self, carry, x):
        cell, y = self.cell(carry["cell"], nn.relu(self.encoder(x - carry["last"])))
        return {"cell": cell, "last": x}, y


class Sorting(nn.Module):
    @nn.compact
    def __call__(self, x):
        return jnp.sort(nn.Dense(4)(x))


def random_policy(key, module):
    network = ppo.Config(network=module).new_network(3, 2)
    like = jax.eval_shape(lambda: Policy.untrained(key, 3, network, Box(-9.0, 9.0, (2,))))
    random = np.random.default_rng(0)
    weights = jax.tree.map(lambda leaf: jnp.asarray(random.normal(0, 0.5, leaf.shape)), like.weights)
    return like.replace(weights=weights, moments=Moments.empty((3,)))


OBSERVATIONS = np.random.default_rng(1).normal(size=(5, 3)).astype(np.float32)
MODULES = [Residual([4, 3]), Batched(), Stacked(), nn.GRUCell(4), nn.OptimizedLSTMCell(4), nn.Sequential([nn.tanh])]


@pytest.mark.slow
@pytest.mark.parametrize("module", MODULES, ids=lambda module: type(module).__name__)
def test_a_stored_network_acts_the_same_without_its_module(module, key, tmp_path):
    policy = random_policy(key, module)
    afcjax.save_controller(policy, tmp_path / "first")
    afcjax.save_controller(afcjax.load_controller(tmp_path / "first"), tmp_path / "again")
    loaded = afcjax.load_controller(tmp_path / "again")

    def response(controller):
        return jax.jit(jax.value_and_grad(lambda seen: jnp.sin(controller(seen)).sum()))(OBSERVATIONS)

    chex.assert_trees_all_close(response(loaded), response(policy), atol=1e-5)
    live = LiveController(loaded, 3, 2, (-9, 9))
    for _ in range(2):
        actions = [live.begin(OBSERVATIONS[0]), *(live.step(seen, 0.0) for seen in OBSERVATIONS[1:])]
        np.testing.assert_allclose(actions, policy(OBSERVATIONS), atol=1e-5)


def test_an_nnx_module_is_taken_through_flaxs_bridge(key):
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    with pytest.raises(ValueError, match=r"network.*to_linen"):
        random_policy(key, nnx.Dropout(0.1))
    policy = random_policy(key, nnx.bridge.to_linen(nnx.Linear, 3, 4))
    assert np.ptp(policy(OBSERVATIONS), axis=0).all()


def test_a_network_that_cannot_be_stored_as_data_asks_for_its_module(key, tmp_path):
    policy = random_policy(key, Sorting())
    afcjax.save_controller(policy, tmp_path)
    with pytest.raises(ValueError, match=r"uses sort.*network=Sorting"):
        afcjax.load_controller(tmp_path)
    with pytest.raises(ValueError, match="not the module"):
        afcjax.load_controller(tmp_path, network=nn.Dense(4))
    chex.assert_trees_all_equal(afcjax.load_controller(tmp_path, network=Sorting()), policy)
    with pytest.raises(ValueError, match="cannot be written for NumPy"):
        distill.write_numpy(policy, tmp_path / "law.py")
    with pytest.raises(ValueError, match="unknown operation 'scan'"):
        graphs.replay(json.dumps([["scan", [], {}]]), [])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"network": nn.GRUCell}, "network must be an instance"),
        ({"network": nn.BatchNorm(use_running_average=False)}, "network.*batch_stats"),
        ({"network": nn.Dropout(0.1, deterministic=False)}, "network.*dropout"),
        ({"network": nn.Embed(3, 3)}, "network cannot be used"),
        ({"network": nn.RNN(nn.GRUCell(2))}, "network.*use the cell itself"),
        ({"optimizer": optax.adam}, "optimizer must be"),
        ({"learning_rate": optax.constant_schedule(-0.1)}, "learning_rate must"),
    ],
)
def test_what_cannot_be_trained_is_refused_by_name(setting, message, key):
    with pytest.raises(ValueError, match=message):
        ppo.train(key, TRACKING, TASK, ppo.Config(**setting))


def test_a_learning_rate_beside_an_optimizer_is_not_ignored_in_silence():
    with pytest.warns(UserWarning, match="learning_rate has no effect"):
        sac.Config(learning_rate=1e-3, optimizer=optax.sgd(0.1)).check(TRACKING, TASK)


def test_a_job_knows_its_network_and_optimizer_again():
    def settings(width=4, activation=nn.relu, rate=0.1, steps=5):
        class Own(nn.Module):
            width: int

            def __call__(self, x):
                return activation(x)

        schedule = optax.cosine_decay_schedule(0.1, steps)
        return json.dumps(
            plain(vars(ppo.Config(network=Own(width), optimizer=optax.adamw(rate), learning_rate=schedule)))
        )

    assert settings() == settings()
    assert len({settings(), settings(width=5), settings(activation=nn.elu), settings(rate=0.2), settings(steps=6)}) == 5


@dataclass(frozen=True, kw_only=True)
class Recall(Toy):
    """A sign is shown at the first step alone, and the last pays for giving it back. Without memory, -1 is best."""

    def reset(self, key, params):
        sign = jax.random.rademacher(key, (1,), float)
        return sign, (sign, jnp.zeros((), int))

    def step(self, key, state, action, params):
        sign, step = state
        last = step + 1 >= self.episode_steps
        return Step(jnp.zeros(1), (sign, step + 1), -(last * (action - sign) ** 2).sum(), last, jnp.array(False), {})


@pytest.mark.slow
@pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
def test_a_recurrent_network_learns_to_remember(learner, key):
    env = Discretize(Recall(episode_steps=4), 3) if learner is dqn else Recall(episode_steps=4)
    optimizer = optax.adamw(optax.cosine_decay_schedule(1e-2, 4000))
    config = learner.Config(
        episodes=400, episodes_per_update=4, hidden=(16,), network=nn.GRUCell(8), optimizer=optimizer
    )
    controller = learner.train(key, env, None, config).controller
    totals = jax.vmap(lambda key: afcjax.rollout(key, env, None, controller).total)(jax.random.split(key, 16))
    assert totals.min() > -0.1
    with pytest.raises(ValueError, match="recurrent controller is called on an episode"):
        controller(jnp.zeros(1))


@pytest.mark.slow
@pytest.mark.parametrize("learner", [ppo, sac], ids=["ppo", "sac"])
def test_a_module_of_one_output_finds_a_known_optimum_on_a_schedule(learner, key):
    network = nn.Sequential([nn.Dense(8), nn.tanh, nn.Dense(1)])
    config = learner.Config(
        episodes=300, discount=0.0, network=network, learning_rate=optax.linear_schedule(5e-3, 1e-4, 3000)
    )
    controller = learner.train(key, Tracking(episode_steps=40), TASK, config).controller
    signals = jnp.linspace(-0.8, 0.8, 9)[:, None]
    np.testing.assert_allclose(controller(signals + 5), 0.8 * signals, atol=0.15)


@pytest.mark.slow
def test_vmap_reaches_the_rate_inside_an_optimizer(key):
    def learnt(rate):
        config = gradient.Config(episodes=3, hidden=(), optimizer=optax.sgd(rate))
        return gradient.train(key, TRACKING, TASK, config).controller.weights["params"]["Dense_0"]["kernel"][0, 0]

    still, moved = jax.vmap(learnt)(jnp.array([0.0, 0.1]))
    assert still == 0
    assert moved > 0.01


def test_a_recurrent_minibatch_pairs_each_step_with_the_one_that_its_target_needs(key):
    steps = np.arange(5)
    running = steps < np.array([[3], [0], [5]])
    seen = (running * (steps + np.array([[1.0], [0], [-9]])))[..., None]
    episodes = afcjax.agents.Episode(seen, seen, 0 * steps * running, seen + 1, running, running & False, {})
    config = dqn.Config(lookahead=2, batch=64)

    @jax.jit
    def batch_of(episodes):
        buffer = Replay.empty(15, 1, 1, 5).add(Experience(episodes, episodes.running, None, None), config)
        return jax.tree.map(lambda leaf: leaf[0], buffer.sample(key, 1, Moments.empty((1,)), config))

    batch = jax.device_get(batch_of(episodes))
    now, later = (part.episodes.ravel()[part.rows] for part in (batch.observations, batch.next_observations))
    np.testing.assert_array_equal(batch.actions[:, 0], now)
    pairs = {(1, 3), (2, 4), (3, 4), (-9, -7), (-8, -6), (-7, -5), (-6, -4), (-5, -4)}
    assert set(zip(now, later, strict=True)) == pairs


def test_an_operator_is_not_taught_by_a_recurrent_policy(key):
    with pytest.raises(ValueError, match="network must not be recurrent"):
        distill.collect(key, Clock(episode_steps=4), jnp.ones(2), ppo.Config(network=nn.GRUCell(2)))
