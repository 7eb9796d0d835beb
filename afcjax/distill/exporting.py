"""A learnt controller as a small feed-forward network, in a file that needs NumPy alone."""

from pathlib import Path
from pprint import pformat
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

import afcjax
from afcjax.agents import Controller, Greedy, Memory, Mlp, Percept, Policy, Residual, rollout
from afcjax.agents.cloning import clone
from afcjax.agents.normalization import CLIP
from afcjax.agents.residual import MOST_FORCING
from afcjax.core.episodes import masked
from afcjax.envs import Box, Env, Params
from afcjax.runs import store

_ROUNDS = 3
_EPISODES = 4
_NOISE = 0.15
_SOURCE = '''"""A controller from afcjax {version}: `act(observation)` gives the action."""

import numpy as np


def {name}(observation):
    """The action for {sensors} readings. Leading axes are a batch."""
    values = np.asarray(observation, float)
    if values.shape[-1:] != MEAN.shape or not np.isfinite(values).all():
        raise ValueError("an observation must be {sensors} finite readings")
    values = np.clip((values - MEAN) / STD, -{clip}, {clip})
    for weights, bias in LAYERS[:-1]:
        values = {activation}
    values = values @ LAYERS[-1][0] + LAYERS[-1][1]
    return {action}


MEAN = np.array({mean})
STD = np.array({std})
LAYERS = [(np.array(weights), np.array(bias)) for weights, bias in {layers}]
'''
_ON_FORCING = '''

def reset():
    """Start an episode: the forcing begins its cycle, and the last reading and action are forgotten."""
    MEMORY.update(step=0, observation=None, action=0.0)


def act(observation):
    """The action for {sensors} readings. Call it once a step, since it keeps time. Leading axes are a batch."""
    readings = np.array(observation, float)
    if readings.shape[-1:] != ({sensors},) or not np.isfinite(readings).all():
        raise ValueError("an observation must be {sensors} finite readings")
    phase = 2 * np.pi * MEMORY["step"] / PERIOD
    change = readings - (readings if MEMORY["observation"] is None else MEMORY["observation"])
    known = MEMORY["action"] + np.zeros_like(MIDDLE), [np.sin(phase), np.cos(phase)]
    known = [np.broadcast_to(part, readings.shape[:-1] + np.shape(part)[-1:]) for part in known]
    correction = _correction(np.concatenate([readings, change, *known], axis=-1))
    forcing = FORCING_MEAN + FORCING_AMPLITUDE * np.sin(phase)
    forcing = np.clip(forcing, MIDDLE - {most} * REACH, MIDDLE + {most} * REACH)
    action = np.clip(forcing + REACH * correction, MIDDLE - REACH, MIDDLE + REACH)
    MEMORY.update(step=MEMORY["step"] + 1, observation=readings, action=action.copy())
    return action


PERIOD = {period}
FORCING_MEAN = np.array({mean})
FORCING_AMPLITUDE = np.array({amplitude})
MIDDLE = np.array({middle})
REACH = np.array({reach})
MEMORY = {{}}
reset()
'''
_ACTIVATIONS = {"tanh": "np.tanh(values @ weights + bias)", "relu": "np.maximum(values @ weights + bias, 0)"}


class _Shadowed(Controller):
    """One of the two acts, unsteadily, while the teacher follows along and its own choices are noted."""

    teacher: Controller
    student: Policy
    teacher_leads: Array
    noise: Float[Array, "steps actions"]

    def start(self) -> Memory:
        return self.teacher.start(), jnp.zeros_like(self.noise)

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        label, remembered = self.teacher.act(key, memory[0], percept)
        label = self.student.space.clip(label)
        action = jnp.where(self.teacher_leads, label, self.student(percept.observation)) + self.noise[percept.step]
        return action, (remembered, memory[1].at[percept.step].set(label))


@jax.jit(static_argnames="hidden")
def compress(
    key: PRNGKeyArray, controller: Controller, env: Env, params: Params, hidden: tuple[int, ...] = (64, 64)
) -> Policy:
    """A network of the observation alone that acts as the controller does on this task, fitted in 12 episodes.

    From the fifth on it acts itself, and learns what the controller would have done (DAgger, Ross et al. 2011).
    """
    (sensors,) = env.observation_space(params).shape
    space = env.action_space(params)
    steps = env.episode_steps
    if not isinstance(space, Box):
        raise ValueError("only a controller with continuous actions can be compressed")
    widths = 2 * np.reshape(space.reach, (1, -1))
    weights_key, key = jax.random.split(key)
    untrained = Policy.untrained(weights_key, sensors, Mlp(hidden, space.shape[0]), space)

    def learn(carry: tuple[Policy, Any], number: Array) -> tuple[tuple[Policy, Any], None]:
        student, samples = carry
        keys = jax.random.split(jax.random.fold_in(key, number), (_EPISODES, 2))

        def run(item: tuple[PRNGKeyArray, Array]) -> tuple[Array, ...]:
            (start_key, noise_key), share = item
            noise = share * _NOISE * widths * jax.random.normal(noise_key, (steps, *space.shape))
            episode = rollout(start_key, env, params, _Shadowed(controller, student, number == 0, noise))
            return masked((episode.observations, episode.memory[1], episode.valid), episode.valid)

        new = jax.lax.map(run, (keys, jnp.linspace(0, 1, _EPISODES) ** 2))
        samples = tuple(old.at[number].set(part) for old, part in zip(samples, new, strict=True))
        flat = (part.reshape(-1, *part.shape[3:]) for part in samples)
        return (clone(keys[0, 0], untrained, *flat, updates=2000), samples), None

    size = _ROUNDS, _EPISODES, steps
    empty = jnp.zeros((*size, sensors)), jnp.zeros((*size, *space.shape)), jnp.zeros(size, bool)
    return jax.lax.scan(learn, (untrained, empty), jnp.arange(_ROUNDS))[0][0]


def _text(values: object) -> str:
    return pformat(jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), values), width=120, compact=True)


def _action(controller: Policy | Greedy, network: Mlp) -> str:
    """The expression that gives it from the network's outputs."""
    if isinstance(controller, Greedy):
        best = f"values[..., {int(network.dueling)}:].argmax(axis=-1)"
        return best if controller.actions is None else f"np.array({_text(controller.actions)})[{best}]"
    space = controller.space
    means = f"values[..., :{space.shape[0]}]"
    if controller.squashed:
        return f"np.array({_text(space.middle)}) + np.array({_text(space.reach)}) * np.tanh({means})"
    return f"np.clip({means}, {space.low}, {space.high})"


def write_numpy(controller: Policy | Greedy | Residual, path: store.Location) -> None:
    """Write a controller, its weights included, as a new Python module with the function `act(observation)`.

    A `Residual` keeps time, so its module has `reset()` too, which starts an episode.
    """
    source = _residual_source(controller) if isinstance(controller, Residual) else _network_source(controller, "act")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("x", encoding="utf-8") as file:
        file.write(source)


def _residual_source(controller: Residual) -> str:
    space = controller.space
    return _network_source(controller.feedback, "_correction") + _ON_FORCING.format(
        sensors=controller.sensors,
        most=MOST_FORCING,
        period=_text(controller.forcing.period),
        mean=_text(controller.forcing.mean),
        amplitude=_text(controller.forcing.amplitude),
        middle=_text(np.broadcast_to(space.middle, space.shape)),
        reach=_text(np.broadcast_to(space.reach, space.shape)),
    )


def _network_source(controller: Policy | Greedy, name: str) -> str:
    if not isinstance(network := controller.network, Mlp):
        raise ValueError(
            "a network of your own cannot be written for NumPy; run it with LiveController, "
            "or write the imitation of it that distill.compress fits"
        )
    layers = controller.weights["params"]
    moments = controller.moments
    if moments.mean.ndim != 1:
        raise ValueError("a file holds one controller, not a batch of them")
    # The input layer comes first, and the others are numbered in their order.
    names = sorted(layers, key=lambda layer: (not layer.startswith("Input"), int(layer.rpartition("_")[2])))
    return _SOURCE.format(
        name=name,
        version=afcjax.__version__,
        sensors=len(moments.mean),
        clip=CLIP,
        activation=_ACTIVATIONS[network.activation],
        action=_action(controller, network),
        mean=_text(moments.mean),
        std=_text(moments.std),
        layers=_text([(layers[layer]["kernel"], layers[layer]["bias"]) for layer in names]),
    )
