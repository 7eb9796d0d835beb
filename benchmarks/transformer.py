"""The operator's speed on one core: a step at full context, and training beside a plain Flax model of the same size.

python benchmarks/transformer.py
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import hardware, isolated, show, timed

import afcjax
from afcjax import distill
from afcjax.agents import Moments, Percept
from afcjax.distill import fitting
from afcjax.distill.examples import Examples
from afcjax.distill.transformer import Transformer

STEPS, FEATURES, ACTIONS = 2000, 15, 3


def microseconds(timing):
    return f"{1e6 * timing[0] / STEPS:.0f} ± {1e6 * timing[1] / 2 / STEPS:.0f}"


@jax.jit
def decoded(operator, memory, observations):
    def step(carry, observation):
        action, memory = operator.act(jax.random.key(0), carry[1], Percept(observation, carry[0], jnp.ones(()), 1))
        return (action, memory), None

    return jax.lax.scan(step, (jnp.zeros(operator.space.shape), memory), observations)[0][1]


def decoding(name):
    operator = distill.pretrained(name)
    observations = np.random.default_rng(0).normal(size=(STEPS, operator.sensors)).astype(np.float32)
    full = operator.replace(context=decoded(operator, operator.start(), observations))
    live = afcjax.LiveController(full, operator.sensors, *operator.space.shape)
    live.begin(observations[0])
    compiled = timed(lambda: decoded(operator, full.context, observations))
    called = timed(lambda: [live.step(observation, 1.0) for observation in observations])
    return [name, operator.architecture.context, microseconds(compiled), microseconds(called)]


class Plain(nn.Module):
    """Flax's own attention under a causal mask. Its feed-forward layers have as many weights as our gated ones."""

    architecture: distill.Architecture

    @nn.compact
    def __call__(self, tokens):
        width, mask = self.architecture.width, nn.make_causal_mask(tokens[..., 0])

        def fed_forward(hidden):
            return hidden + nn.Dense(width)(nn.relu(nn.Dense(3 * width)(nn.LayerNorm()(hidden))))

        hidden = fed_forward(nn.Dense(width)(tokens))
        for _ in range(self.architecture.layers):
            attention = nn.MultiHeadDotProductAttention(self.architecture.heads)
            hidden = fed_forward(hidden + attention(nn.LayerNorm()(hidden), mask=mask))
        for _ in range(2):
            hidden = nn.relu(nn.Dense(width)(hidden))
        return nn.Dense(ACTIONS)(hidden)


def training(width, layers):
    config, key = distill.Config.paper(), jax.random.key(0)
    architecture = distill.Architecture(width, layers, 4, STEPS, changes=0, head="plain")
    tokens = jax.random.normal(key, (config.batch, STEPS, FEATURES))
    batch = Examples(tokens, jnp.tanh(tokens[..., :ACTIONS]), jnp.ones(tokens.shape[:2], bool))

    weights, schedule = Transformer(architecture, ACTIONS).init(key, tokens[0, :1]), fitting.Schedule.of(config)
    space = afcjax.envs.Box(-1.0, 1.0, (ACTIONS,))
    operator, state = (
        distill.Operator(weights, Moments.empty((FEATURES,)), {}, architecture, space),
        schedule.optimizer().init(weights),
    )
    ours = timed(lambda: fitting.update(key, operator, state, batch, schedule, 0), 3)

    model, adam = Plain(architecture), optax.adam(1e-3)
    theirs = model.init(key, tokens[:, :1])

    @jax.jit
    def update(weights, state):
        gradient = jax.grad(lambda weights: jnp.mean((model.apply(weights, batch.tokens) - batch.labels) ** 2))(weights)
        change, state = adam.update(gradient, state)
        return optax.apply_updates(weights, change), state

    plain = timed(lambda: update(theirs, adam.init(theirs)), 3)
    sizes = " and ".join(f"{optax.tree.size(each):,}" for each in (weights, theirs))
    rates = [f"{batch.valid.size / own[0]:,.0f} ± {own[1] / own[0] / 2:.0%}" for own in (ours, plain)]
    return [f"{layers} layers of {width}", sizes, *rates, f"{plain[0] / ours[0]:.2f}×"]


if __name__ == "__main__":
    print(hardware())
    header = ["Operator", "Context", "In a compiled loop", "Through LiveController"]
    show("Microseconds a step", header, [isolated(1, decoding, name) for name in ("airfoil", "viv")])
    header = ["Model", "Weights", "afcjax", "Plain Flax", "Ratio"]
    show(
        f"Tokens a second in training, at context {STEPS}",
        header,
        [isolated(1, training, *size) for size in ((128, 4), (64, 3))],
    )
