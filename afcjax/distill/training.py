"""Stage two: distilling histories into the operator."""

import dataclasses
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from afcjax.agents import History, Moments, Policy
from afcjax.distill.examples import Examples, blurred, examples, windows
from afcjax.distill.histories import Histories
from afcjax.distill.in_context import evaluate
from afcjax.distill.operator import Operator
from afcjax.distill.teachers import best_teachers
from afcjax.distill.transformer import Architecture, Transformer
from afcjax.envs import Env, Params
from afcjax.runs import Progress, counter, join, silent, split_rows, spread, take
from afcjax.runs.settings import require_counts, require_within


@dataclass(frozen=True)
class Config:
    architecture: Architecture = field(default_factory=Architecture)
    labels: Literal["final", "history"] = "final"
    """What the task's final policy would do in each state, or the action that the history itself took next."""
    rivals: int = 8
    """How many similar tasks' final policies compete with a task's own to give its labels."""
    updates: int = 3000
    batch: int = 16
    """Sequences an update, each as long as the context."""
    learning_rate: float = 2e-3
    weight_decay: float = 0.03
    token_noise: float = 0.2
    """Added to observations and rewards, in units of their spread, so that fine detail cannot tell tasks apart."""
    rounds: int = 6
    """After each, the operator is validated and, with final labels, its own episodes are labelled and added."""
    most_steps: int = 8_000_000
    """Of the histories that are held in memory. Beyond it, evenly spaced episodes of each task are used."""
    validation_share: float = 0.1
    """Of the tasks: never trained on, and used to choose among the rounds by closed-loop return."""

    def check(self) -> None:
        require_counts(self.architecture, "width", "layers", "heads", "context")
        require_counts(self, "updates", "batch", "rounds", "most_steps")
        require_within(self, 0, 1, "learning_rate", "weight_decay", "token_noise")
        require_counts(self, "rivals", least=0)
        require_within(self, 0, 0.5, "validation_share")
        if self.architecture.width % self.architecture.heads:
            raise ValueError("heads must divide width")
        if self.labels not in ("final", "history"):
            raise ValueError("labels must be 'final' or 'history'")
        if self.rounds > self.updates:
            raise ValueError("rounds must not exceed updates")


def _optimizer(config: Config) -> optax.GradientTransformation:
    schedule = optax.warmup_cosine_decay_schedule(0, config.learning_rate, config.updates // 20, config.updates)
    adam = optax.adamw(schedule, b2=0.98, weight_decay=config.weight_decay)
    return optax.flatten(optax.chain(optax.clip_by_global_norm(1.0), adam))


def _loss(weights: Any, operator: Operator, batch: Examples) -> Array:
    predictions = jax.vmap(operator.replace(weights=weights).predict)(batch.tokens)[0]
    # Past a bound that the label sits on, a prediction is clipped to it and so is right.
    space = operator.space
    predictions = jnp.where(batch.labels >= space.high, jnp.minimum(predictions, space.high), predictions)
    predictions = jnp.where(batch.labels <= space.low, jnp.maximum(predictions, space.low), predictions)
    errors = jnp.mean((predictions - batch.labels) ** 2, axis=-1)
    return jnp.sum(errors * batch.valid) / jnp.maximum(batch.valid.sum(), 1)


@jax.jit(static_argnames="config")
def _update(operator: Operator, state: optax.OptState, batch: Examples, config: Config) -> tuple[Operator, Any, Array]:
    loss, gradient = jax.value_and_grad(_loss)(operator.weights, operator, batch)
    change, state = _optimizer(config).update(gradient, state, operator.weights)
    return operator.replace(weights=optax.apply_updates(operator.weights, change)), state, loss


def _prepare(env: Env, task: Params) -> Params:
    return env.prepare(task)


def _labelled(run: tuple[History, Policy | None]) -> Examples:
    return examples(*run)


def _trial(
    key: PRNGKeyArray, operator: Operator, env: Env, item: tuple[Array, Params, Policy | None]
) -> tuple[Array, Examples]:
    """The operator's last return on a task, and its own steps there under the teacher's labels."""
    index, params, teacher = item
    episodes = max(2, -(-operator.architecture.context // env.episode_steps))
    run = evaluate(jax.random.fold_in(key, index), operator, env, params, episodes).episodes
    return run.total[-1], examples(History.of(run, run.valid, operator.space, run.actions), teacher)


def _untrained(key: PRNGKeyArray, env: Env, tasks: Params, runs: Examples, config: Config) -> Operator:
    space, features = env.action_space(take(tasks, 0)), runs.tokens.shape[-1]
    moments = Moments.empty((features,))
    for tokens, valid in zip(runs.tokens, runs.valid, strict=True):
        moments = jax.jit(Moments.update)(moments, tokens, valid)
    # The flag on an episode's first step is rare, and would be blown up by its own spread.
    moments = moments.replace(variance=moments.variance.at[-1].set(0.1))
    described = jax.vmap(env.describe)(tasks)
    return Operator(
        weights=jax.jit(Transformer(config.architecture, space.shape[0]).init)(key, jnp.zeros((1, features))),
        moments=moments,
        coverage={name: jnp.stack([values.min(axis=0), values.max(axis=0)]) for name, values in described.items()},
        architecture=config.architecture,
        space=space,
    )


def _usable(histories: Histories, env: Env, config: Config) -> Histories:
    """The tasks whose final policy had something to learn from, if they fit the environment, and thinned to fit."""
    first = take(histories.tasks, 0)
    expected = env.episode_steps, *env.observation_space(first).shape
    if (found := histories.steps.observations.shape[2:]) != expected:
        raise ValueError(f"the histories have (steps, sensors) = {found}, and the environment {expected}")
    usable = np.isfinite(histories.returns).any(axis=1)
    if usable.sum() < 2:
        raise ValueError(
            "distilling needs at least two tasks that did not diverge: one to train on and one to validate"
        )
    episodes = histories.returns.shape[1]
    kept = min(episodes, max(2, config.most_steps // (usable.sum() * env.episode_steps)))
    chosen = np.ix_(np.flatnonzero(usable), np.linspace(0, episodes - 1, kept).round().astype(int))
    return take(histories.replace(steps=None), usable).replace(steps=take(histories.steps, chosen))


class _Round(NamedTuple):
    operator: Operator
    loss: float
    validation_return: float


def _rounds(
    key: PRNGKeyArray, histories: Histories, env: Env, held_out: int, config: Config, progress: Progress
) -> Iterator[_Round]:
    """Fit, then run in closed loop, and again. The first `held_out` tasks are only ever scored."""
    count, relabel = len(histories.returns), config.labels == "final"
    init_key, trial_key, batch_key, teacher_key = jax.random.split(key, 4)
    random = np.random.default_rng(np.asarray(jax.random.key_data(batch_key)))
    tried, taught = np.arange(count if relabel else held_out), slice(held_out, None)
    preparing = counter(progress, "Preparing tasks", len(tried))
    prepared = spread(Partial(_prepare, env), take(histories.tasks, tried), preparing, env.batch_width)
    teachers = take(histories.policies, taught) if relabel else None
    if teachers is not None and config.rivals:
        teachers = best_teachers(teacher_key, env, take(prepared, taught), teachers, config.rivals, progress)
    # Held-out tasks go through the same trial, whose labels for them are dropped.
    items = tried, prepared, join([take(histories.policies, slice(held_out)), teachers]) if relabel else None

    runs = spread(Partial(_labelled), (take(histories.steps, taught), teachers), width=env.batch_width)
    length = min(config.architecture.context, runs.valid.shape[1])
    operator = _untrained(init_key, env, histories.tasks, runs, config)
    state, blur = _optimizer(config).init(operator.weights), config.token_noise * operator.sensed_spread
    advance = counter(progress, "Distilling", config.updates)
    sources = [(runs, config.batch)]
    for number, updates in enumerate(np.array_split(np.arange(config.updates), config.rounds)):
        losses = []
        for _ in updates:
            batch = join([windows(random, source, size, length, env.episode_steps) for source, size in sources])
            batch = blurred(random, batch, blur)
            operator, state, loss = _update(operator, state, split_rows(batch), config)
            losses.append(float(loss))
            advance(1)
        fitted, learns_on = jax.device_get(operator), relabel and number < config.rounds - 1
        trial = Partial(_trial, jax.random.fold_in(trial_key, number), fitted, env)
        returns, seen = spread(trial, take(items, slice(None if learns_on else held_out)), width=env.batch_width)
        yield _Round(fitted, float(np.mean(losses[-100:])), float(returns[:held_out].mean()))
        if learns_on:
            # Its own episodes, all rounds' together, make up most of each batch from here on.
            own = join([source for source, _ in sources[1:]] + [take(seen, taught)])
            sources = [(runs, config.batch // 4), (own, config.batch - config.batch // 4)]


def train(
    key: PRNGKeyArray, histories: Histories, env: Env, config: Config | None = None, progress: Progress = silent
) -> Operator:
    """Fit a transformer to the histories by squared error on actions, and keep the round that controls best.

    `env` runs the operator in closed loop. On training tasks that shows the teachers the states that the operator
    itself reaches (DAgger, Ross et al. 2011); on validation tasks it scores each round.
    """
    config, began = config or Config(), time.monotonic()
    config.check()
    histories = _usable(histories, env, config)
    held_out = max(1, round(config.validation_share * len(histories.returns)))
    rounds = list(_rounds(key, histories, env, held_out, config, progress))
    sound = [each for each in rounds if np.isfinite(each.validation_return)]
    if not sound:
        raise ValueError("the operator diverged on a validation task after every round; try a lower learning_rate")
    best = max(sound, key=lambda each: each.validation_return)
    provenance = {
        "environment": dict(env.recipe),
        "tasks": len(histories.returns),
        "validation_tasks": held_out,
        "episodes": histories.returns.shape[1],
        "seed": jax.random.key_data(key).tolist(),
        "config": dataclasses.asdict(config),
        "loss": best.loss,
        "validation_return": best.validation_return,
        "validation_returns": [each.validation_return for each in sound],
        "seconds": round(time.monotonic() - began),
    }
    return jax.tree.map(jnp.asarray, best.operator).replace(provenance_json=json.dumps(provenance))
