"""Stage two: distilling histories into the operator."""

import dataclasses
import json
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from afcjax.agents import Moments
from afcjax.distill.archive import archive_of
from afcjax.distill.config import Config
from afcjax.distill.examples import Examples
from afcjax.distill.histories import Histories
from afcjax.distill.job import WEIGHTS, Job
from afcjax.distill.operator import Operator, action_features, coverage_of, load_operator
from afcjax.distill.transformer import Transformer
from afcjax.envs import Box, Env, as_env
from afcjax.envs.identity import identity
from afcjax.runs import Progress, agreed, silent, store, take
from afcjax.runs.memory import USUAL_GIGABYTES
from afcjax.runs.stages import Stages, product_in


def _scales(space: Box, runs: Examples) -> Moments:
    moments, actions = Moments.empty(runs.tokens.shape[-1:]), action_features(space.shape[0])
    for tokens, valid in zip(runs.tokens, runs.valid, strict=True):
        moments = jax.jit(Moments.update)(moments, tokens, valid)
    # Actions keep one scale however they are wired. The rare flag on a first step would be blown up by its own spread.
    variance = moments.variance.at[actions].set(space.reach**2 / 2).at[-1].set(0.1)
    return moments.replace(mean=moments.mean.at[actions].set(space.middle), variance=variance)


def distil(job: Job, start: Operator | None) -> tuple[Operator, dict[str, Any]]:
    """The best round's operator, and what its provenance says of the result."""
    env, config, tasks = job.env, job.config, job.histories.tasks
    teacher, hints = job.share_a_teacher(start) if config.labels == "shared" else (None, ())
    sources, space = job.demonstrations(), env.action_space(take(tasks, 0))
    typical = sources[0] if sources else job.labelled_histories(0)
    if start:
        weights, moments = start.weights, start.moments
    else:
        # Stored, because under another memory budget other steps are typical, and the weights suit only these scales.
        moments = job.stages.run("scales", partial(_scales, space, typical), Moments.empty())
        moments = jax.tree.map(jnp.asarray, moments)
        model = Transformer(config.architecture, space.shape[0])
        weights = agreed(jax.jit(model.init)(job.stream(WEIGHTS), moments.mean[None]))
    operator = Operator(weights, moments, {}, config.architecture, space, config.prefill, config.rewiring > 0)
    rounds = list(job.rounds(operator, sources))
    sound = [each for each in rounds if np.isfinite(each.returns).any()]
    if not sound:
        raise ValueError("the operator diverged on every validation task in every round; try a lower learning_rate")
    best = max(sound, key=lambda each: (np.isfinite(each.returns).sum(), np.nanmean(each.returns)))
    operator = operator.replace(
        weights=best.weights,
        coverage=coverage_of(env, tasks, operator.rewires, start),
        teacher=teacher,
        hints=hints,
        fixed=job.fixed_policy(space, [typical, *(each.seen for each in rounds if each.seen is not None)]),
    )
    return jax.tree.map(jnp.asarray, agreed(operator)), {
        "loss": float(best.loss),
        "validation_return": float(np.nanmean(best.returns)),
        "validation_returns": [float(np.nanmean(each.returns)) for each in sound],
        "seconds": round(job.stages.seconds),
    }


def train(
    key: PRNGKeyArray,
    histories: Histories | Sequence[Histories],
    env: Env,
    config: Config | None = None,
    progress: Progress = silent,
    *,
    start: Operator | None = None,
    out: store.Location | None = None,
    memory: float = USUAL_GIGABYTES,
) -> Operator:
    """Fit a transformer to a teacher's actions by squared error, and keep the round that controls best.

    `env` trains the teacher, and runs the operator in closed loop. On training tasks that shows the teacher the states
    that the operator itself reaches (DAgger, Ross et al. 2011); on validation tasks it scores each round.

    Args:
        start: An operator to go on training, with its own architecture. So does its teacher, if it can.
        out: A folder for the operator. Until it is done this holds each stage, and the same call again resumes.
        memory: In gigabytes. It bounds the steps that are read at once, and the tasks that run in closed loop.
            A job may resume under another budget.

    Raises:
        ValueError: Naming a setting that is impossible, or a shape in which histories, `env` and `start` differ.
    """
    config = config or Config()
    config = dataclasses.replace(config, architecture=start.architecture) if start else config
    config.check()
    sets = [histories] if isinstance(histories, Histories) else histories
    if not sets:
        raise ValueError("distilling needs a set of histories")
    env = as_env(env, take(sets[0].tasks, 0))
    archive = archive_of(sets, env)
    for learner in config.teacher:
        learner.check(env, take(archive.tasks, 0))
    if start:
        start.require_fit(env, take(archive.tasks, 0))
    held_out = max(1, round(config.validation_share * len(archive.returns)))
    settings = {
        **identity(env),
        "tasks": len(archive.returns),
        "validation_tasks": held_out,
        "episodes": archive.returns.shape[1],
        "mean_return": round(agreed(float(np.nanmean(archive.returns))), 3),
        "seed": jax.random.key_data(key).tolist(),
        "config": config.settings,
        "start": start and start.provenance,
    }
    settings = json.loads(json.dumps(settings, default=float))

    def make(stages: Stages) -> Operator:
        operator, results = distil(Job(key, env, archive, held_out, config, stages, progress, memory), start)
        return operator.replace(provenance_json=json.dumps(settings | {"memory": float(memory)} | agreed(results)))

    return product_in(out, "training of an operator", settings, {"returns": archive.returns}, make, load_operator)
