"""The stages of training an operator: its teacher, their closed-loop runs, and the rounds of fitting."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial
from jaxtyping import PRNGKeyArray

from afcjax.agents import History, Mlp, Policy
from afcjax.agents.cloning import clone
from afcjax.agents.widths import episodes_at_once
from afcjax.core.env import host_random
from afcjax.distill import fitting, teachers, trials
from afcjax.distill.archive import Archive
from afcjax.distill.config import Config
from afcjax.distill.examples import Examples, blurred, examples, windows
from afcjax.distill.in_context import prepare_all
from afcjax.distill.operator import Operator
from afcjax.distill.trials import Lesson, Teacher
from afcjax.envs import Box, Env
from afcjax.envs.families import Pool
from afcjax.runs import Progress, agreed, counter, join, split_rows, spread, take
from afcjax.runs.capacity import require_room
from afcjax.runs.memory import TRANSFER_COPIES, bytes_in, spare_bytes
from afcjax.runs.stages import Stages

_DEMONSTRATIONS = 6
"""For each trial of a round."""
_SHARES = 1, 3, 4
"""Of a batch: from the histories, the demonstrations, and the operator's own episodes of all earlier rounds."""
_MOST_TEACHER_EPISODES = 16_000
_AVERAGED_ERRORS = 200
_FIXED_STEPS, _MOST_FIXED_UPDATES = 400_000, 20_000
_TEACHER, _SHOWN_TASKS, _SHOWN, _BATCHES, _VALIDATION, _TRIED_TASKS, _TRIED, _FIXED, WEIGHTS, _CHUNKS = range(10)
"""Streams of random numbers."""
_ANY_EXAMPLES = Examples._make(3 * [np.zeros(0)])


class Round(NamedTuple):
    weights: Any
    optimizer: Any
    loss: Any
    returns: Any
    """On the validation tasks."""
    seen: Examples | None


def _labelled(run: tuple[History, Teacher | None]) -> Examples:
    return examples(*run)


@dataclass
class Job:
    """The first `held_out` tasks are only ever scored. Each stage's random numbers follow from the key alone."""

    key: PRNGKeyArray
    env: Env
    histories: Archive
    held_out: int
    config: Config
    stages: Stages
    progress: Progress
    memory: float

    def __post_init__(self) -> None:
        config, histories, relabels = self.config, self.histories, self.config.labels != "history"
        self.taught, steps = histories.rows(slice(self.held_out, None)), self.env.episode_steps
        self.length = min(config.sequence or 2 * config.architecture.context, steps * histories.returns.shape[1])
        own_steps = config.batch * self.length // jax.process_count()
        require_room(config.architecture.least_bytes(own_steps), "batch, sequence, width and layers")
        self.episodes = np.arange(max(2, -(-max(self.length, config.prefill + 1) // steps)))
        episode = bytes_in(histories.steps(np.arange(1), slice(1)))
        task = bytes_in(jax.eval_shape(self.env.prepare, take(histories.tasks, 0)))
        tried = relabels * (_DEMONSTRATIONS + config.rounds) * min(config.trials, len(self.taught.returns))
        held = bytes_in(histories[1:]) + (self.held_out + tried) * len(self.episodes) * episode
        least = 2 * TRANSFER_COPIES * max(len(self.episodes) * episode, (self.held_out + 1) * task)
        # Half of the rest is for the steps that are read at once, and half for the tasks that run in closed loop.
        half = spare_bytes(self.memory, held, least, f"{len(histories.returns)} tasks") // (2 * TRANSFER_COPIES)
        self.held_episodes = max(len(self.episodes), min(half // episode, config.most_steps // steps))
        self.running = min(half // task - self.held_out, len(self.taught.returns)) if relabels else 0
        self.prepared = prepare_all(self.env, take(histories.tasks, slice(self.held_out + self.running)), self.progress)
        self._chunk: tuple[int, Examples] | None = None
        self._shared: Policy | None = None
        self._hints = np.zeros((len(self.taught.returns), 0), np.float32)

    def stream(self, *numbers: int) -> PRNGKeyArray:
        return reduce(jax.random.fold_in, numbers, self.key)

    def share_a_teacher(self, start: Operator | None) -> tuple[Policy, tuple[str, ...]]:
        """Replace each task's final policy by one for all. It gives that, and the names of its hints."""
        count = len(self.taught.returns)
        names, hints = teachers.hints_of(self.env, self.taught.tasks, count)
        hints = agreed(hints)
        # An accelerator takes as many updates as a CPU, and wider ones.
        width = max(teachers.USUAL_WIDTH, episodes_at_once(self.env, take(self.prepared, 0)))
        updates = min(self.taught.returns.size, _MOST_TEACHER_EPISODES) // teachers.USUAL_WIDTH
        usual = teachers.default_learner(updates * width, width)
        policy = teachers.shared_teacher(
            self.stream(_TEACHER),
            self.env,
            Pool(take(self.prepared, slice(self.held_out, None)), hints[: self.running]),
            self.taught.rows(slice(self.running)),
            start.teacher if start and start.hints == names else None,
            self.config.teacher or (usual,),
            self.stages,
            self.progress,
        )
        self._shared, self._hints = policy, hints
        return policy, names

    def _teachers(self, rows: np.ndarray) -> Teacher | None:
        """Of these taught tasks. A shared one takes no memory for each."""
        if self.config.labels == "history":
            return None
        shared = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (len(rows), *leaf.shape)), self._shared)
        return Teacher(take(self.taught.policies, rows) if shared is None else shared, self._hints[rows])

    def labelled_histories(self, update: int) -> Examples:
        """All of them if they fit in memory. If not, a random part, which is read anew when it has been used once."""
        (tasks, episodes), held = self.taught.returns.shape, self.held_episodes
        passes = update * self.config.batch * self.length // (held * self.env.episode_steps)
        number = passes if tasks * episodes > held else 0
        if self._chunk is None or self._chunk[0] != number:
            # Many tasks matter more than long runs of one.
            self._chunk, random = None, host_random(self.stream(_CHUNKS, number))
            count = min(episodes, max(held // tasks, len(self.episodes)))
            rows, first = np.sort(random.permutation(tasks)[: held // count]), random.integers(episodes - count + 1)
            runs = self.taught.steps(rows, slice(first, first + count)), self._teachers(rows)
            self._chunk = number, spread(Partial(_labelled), runs, width=self.env.batch_width)
        return self._chunk[1]

    def demonstrations(self) -> list[Examples]:
        """The teacher's, if there is one to run."""
        if self.config.labels == "history" or not self.config.trials:
            return []
        rows = self._chosen(self.stream(_SHOWN_TASKS), _DEMONSTRATIONS)
        advance = counter(self.progress, "Recording the teacher", len(rows))
        work = Partial(self._play, self.stream(_SHOWN), trials.demonstration, rows, on_done=advance)
        return [self.stages.run("demonstrations", work, _ANY_EXAMPLES)]

    def _chosen(self, key: PRNGKeyArray, repeats: int = 1) -> np.ndarray:
        taught = self.held_out + np.arange(self.running)
        return np.resize(jax.random.permutation(key, taught), repeats * min(self.config.trials, len(taught)))

    def _play(self, key: PRNGKeyArray, play: Any, rows: np.ndarray, *bound: Any, on_done: Any = None) -> Any:
        """Run tasks in closed loop. Validation tasks, whose labels are dropped, borrow a taught task's teacher."""
        theirs = self._teachers(np.maximum(rows - self.held_out, 0))
        work = Partial(play, key, self.env, self.config.rewiring, self.episodes, *bound)
        return spread(
            work, Lesson(np.arange(len(rows)), take(self.prepared, rows), theirs), on_done, self.env.batch_width
        )

    def _batch(self, random: np.random.Generator, sources: list[Examples], blur: np.ndarray) -> Examples:
        shares = np.array(_SHARES[: len(sources)])
        sizes = random.multinomial(self.config.batch, shares / shares.sum())
        steps = self.length, self.env.episode_steps
        parts = [windows(random, source, size, *steps) for source, size in zip(sources, sizes, strict=True)]
        return split_rows(blurred(random, join(parts), blur))

    def _round(self, number: int, steps: np.ndarray, operator: Operator, last: Round, sources: list[Examples]) -> Round:
        key, schedule = self.stream(_BATCHES, number), fitting.Schedule.of(self.config)
        blur = self.config.token_noise * operator.sensed_spread

        def update(done: int, carry: tuple[Any, Any, np.ndarray]) -> tuple[Any, Any, np.ndarray]:
            (weights, state, errors), step = carry, steps[done]
            random = host_random(jax.random.fold_in(key, step))
            batch = self._batch(random, [self.labelled_histories(step), *sources], blur)
            weights, state, error = fitting.update(key, operator.replace(weights=weights), state, batch, schedule, step)
            self.progress("Distilling", int(step), self.config.updates)
            return weights, state, np.append(errors[1:], float(error))

        first = last.weights, last.optimizer, np.zeros(min(len(steps), _AVERAGED_ERRORS))
        weights, state, errors = self.stages.iterate(f"updates-{number}", len(steps), update, first)
        # Each host applies the shared gradient to its own copy of the weights.
        fitted = agreed(jax.device_get(operator.replace(weights=weights)))
        seen = None
        returns = self._play(self.stream(_VALIDATION), trials.attempt, np.arange(self.held_out), fitted)[0]
        if sources and number < self.config.rounds - 1:
            rows = self._chosen(self.stream(_TRIED_TASKS, number))
            seen = self._play(self.stream(_TRIED, number), trials.attempt, rows, fitted)[1]
        return Round(weights, state, errors.mean(), returns, seen)

    def rounds(self, operator: Operator, sources: list[Examples]) -> Iterator[Round]:
        """Fit to the histories and these other sources, then run in closed loop, and again."""
        config, own = self.config, list[Examples]()
        last = Round(operator.weights, fitting.Schedule.of(config).optimizer().init(operator.weights), 0.0, 0.0, None)
        for number, steps in enumerate(np.array_split(np.arange(config.updates), config.rounds)):
            work = Partial(self._round, number, steps, operator, last, sources + ([join(own)] if own else []))
            like = last._replace(seen=_ANY_EXAMPLES if sources and number < config.rounds - 1 else None)
            last = self.stages.run(f"round-{number}", work, like)
            self.stages.forget(f"updates-{number}")
            self.progress("Distilling", int(steps[-1]) + 1, config.updates)
            own += [] if last.seen is None else [last.seen]
            yield last

    def fixed_policy(self, space: Box, sources: list[Examples]) -> Policy:
        """A policy of the observation alone, from the same labels: what the operator must beat to be learning."""
        flat = join([jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:]), source) for source in sources])
        tokens, labels, valid = take(flat, slice(None, None, -(-len(flat.valid) // _FIXED_STEPS)))
        key, sensors = self.stream(_FIXED), self.histories.sets[0].observations.shape[-1]
        policy = Policy.untrained(key, sensors, Mlp((128, 128), space.shape[0]), space)
        return clone(key, policy, tokens[:, :sensors], labels, valid, min(3 * self.config.updates, _MOST_FIXED_UPDATES))
