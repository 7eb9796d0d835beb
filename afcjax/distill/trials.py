"""Closed-loop runs during training: the teacher's, with mistakes put in, and the operator's own."""

from typing import Any, NamedTuple

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from afcjax.agents import Controller, Episode, History, Memory, Percept, Policy, rollout
from afcjax.distill.examples import Examples, examples
from afcjax.distill.in_context import evaluate
from afcjax.distill.operator import Operator
from afcjax.envs import Box, Env, Params
from afcjax.envs.families import Rewired, drawn_wiring, hinted

_BELIEF_STEPS = 20
_MOST_NOISE = 0.3


class Teacher(struct.PyTreeNode):
    policy: Policy
    hints: Any

    def __call__(self, observations: Array) -> Array:
        return self.policy(hinted(observations, self.hints))


class Lesson(NamedTuple):
    number: Any
    params: Params
    teacher: Any
    """A `Teacher`, or None where the history itself gives the labels."""


class _Mistaken(Controller):
    """A teacher that is unsteady, and for stretches of time wrong about the wiring.

    In good behaviour the wiring shows in the actions themselves, and an operator that read it there would only ever
    confirm its first guess. Here it shows only in what the actions do.
    """

    teacher: Teacher
    beliefs: Float[Array, "stretches actions actions"]
    noise: Float[Array, "steps actions"]

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        belief = self.beliefs[percept.step // _BELIEF_STEPS]
        return belief @ self.teacher(percept.observation) + self.noise[percept.step], memory


def _labelled(episodes: Episode, space: Box, teacher: Teacher | None) -> Examples:
    return examples(History.of(episodes, episodes.valid, space, episodes.actions), teacher)


def demonstration(key: PRNGKeyArray, env: Env, rewiring: Array, episodes: Array, lesson: Lesson) -> Examples:
    """As many episodes of a mistaken teacher as `episodes` has entries."""
    space, steps = env.action_space(lesson.params), env.episode_steps
    style_key, key = jax.random.split(jax.random.fold_in(key, lesson.number))
    confusion, unsteadiness = jax.random.uniform(style_key, (2,))

    def run(number: Array) -> Episode:
        start_key, belief_key, noise_key = jax.random.split(jax.random.fold_in(key, number), 3)
        belief_keys = jax.random.split(belief_key, -(-steps // _BELIEF_STEPS))
        beliefs = jax.vmap(lambda key: drawn_wiring(key, space, rewiring * confusion))(belief_keys)
        noise = jax.random.normal(noise_key, (steps, *space.shape)) * np.reshape(space.reach, (1, -1))
        controller = _Mistaken(lesson.teacher, beliefs, _MOST_NOISE * unsteadiness**2 * noise)
        return rollout(start_key, env, lesson.params, controller)

    return _labelled(jax.lax.map(run, episodes), space, lesson.teacher)


def attempt(
    key: PRNGKeyArray, env: Env, rewiring: Array, episodes: Array, operator: Operator, lesson: Lesson
) -> tuple[Array, Examples]:
    """The operator's last return on a task, and its own steps there under the teacher's labels."""
    wiring_key, key = jax.random.split(jax.random.fold_in(key, lesson.number))
    wiring = drawn_wiring(wiring_key, operator.space, rewiring)
    run = evaluate(key, operator, Rewired(env), (lesson.params, wiring), len(episodes)).episodes
    return run.total[-1], _labelled(run.replace(actions=run.actions @ wiring.T), operator.space, lesson.teacher)
