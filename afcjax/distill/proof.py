"""Whether an operator really learns in context: its returns beside baselines, and beside itself handicapped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

import afcjax
from afcjax.agents import Controller, Memory, Percept, baselines, rollout
from afcjax.core.evaluation import figures
from afcjax.core.scores import Score
from afcjax.distill.in_context import evaluate, in_a_row
from afcjax.distill.operator import Operator
from afcjax.envs import Env, Params, stack_tasks
from afcjax.envs.families import Rewired, drawn_wiring
from afcjax.runs import Progress, counter, silent, spread, take
from afcjax.runs.settings import require_counts
from afcjax.runs.stages import Stages

ROWS = {
    **baselines.LABELS,
    "fixed": "One fixed policy for all tasks",
    "ppo_equal": "PPO, in as many episodes",
    "ppo": "PPO, trained",
    "operator": "Operator",
    "cleared": "Operator, context cleared at every step",
    "shuffled": "Operator, rewards shuffled",
    "other_context": "Operator, from another task's context",
}
FROM_SCRATCH = *baselines.LABELS, "ppo_equal", "ppo"
"""These use nothing of the operator. No wiring is special to them, so they run on the tasks as given."""


@dataclass(frozen=True)
class Protocol:
    seeds: int = 5
    """Each has its own start phases, sensor noise, wiring and PPO run on every task."""
    episodes: int = 3
    """Of the operator, any prefill included. The last one is scored."""
    ppo_episodes: int = 100
    unknown_wiring: bool = False
    """Permute and reverse the actuators at random."""

    def check(self) -> None:
        require_counts(self, "seeds", "episodes", "ppo_episodes")


class Comparison(NamedTuple):
    returns: dict[str, Float[np.ndarray, "tasks seeds"]]
    """Of one episode without exploration noise, by the names of `ROWS`. All rows start from the same phases."""
    curves: dict[str, Float[np.ndarray, "tasks seeds episodes"]]
    """Of each episode of the rows that learn, PPO's with its noise."""
    figures: dict[str, dict[str, Float[np.ndarray, "tasks seeds"]]]
    """For each row, that episode's `return` and whatever `env.summarize` names."""

    def gains(self, row: str) -> Float[np.ndarray, " seeds"]:
        """Each seed's mean gain over no control; NaN if one of its episodes diverged."""
        return (self.returns[row] - self.returns["uncontrolled"]).mean(axis=0)

    def score(self, row: str) -> Score:
        """A row's means over the tasks, with each seed as one start."""
        by_seed = self.returns[row].T
        means = {name: values.mean(axis=0) for name, values in self.figures[row].items()}
        return Score(means, np.arange(len(by_seed))[:, None], checksums=by_seed, label=ROWS[row])


class _Case(NamedTuple):
    """One seed on one task."""

    seed: Array
    params: Params
    wiring: Array

    @property
    def key(self) -> PRNGKeyArray:
        return jax.random.wrap_key_data(self.seed, impl="threefry2x32")


class _Forgetful(Controller):
    operator: Operator

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        # With a prefill it would only ever act at random.
        operator = self.operator.replace(prefill=0, context=None)
        return operator.act(key, operator.start(), percept)[0], memory


class _Misinformed(Controller):
    """An operator that is told a random one of these rewards in place of each."""

    operator: Operator
    rewards: Float[Array, " steps"]

    def start(self) -> Memory:
        return self.operator.start()

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        draw_key, key = jax.random.split(key)
        reward = jnp.where(percept.step > 0, jax.random.choice(draw_key, self.rewards), 0)
        return self.operator.act(key, memory, percept._replace(reward=reward))


def _scored(env: Env, episodes: Array, controller: Controller, case: _Case) -> dict[str, Array]:
    """The figures from the start of the operator's last episode."""
    start = jax.random.split(case.key, len(episodes))[-1]
    episode = rollout(start, Rewired(env), (case.params, case.wiring), controller)
    return figures(env, case.params, episode)


def _own_scored(env: Env, episodes: Array, item: tuple[Controller, _Case]) -> dict[str, Array]:
    return _scored(env, episodes, *item)


def _in_context(env: Env, episodes: Array, item: tuple[Array | None, _Case], operator: Operator) -> dict[str, Any]:
    rewards, case = item
    controller = operator if rewards is None else _Misinformed(operator, rewards)
    run = in_a_row(jax.random.split(case.key, len(episodes)), controller, Rewired(env), (case.params, case.wiring))[1]
    return {"figures": figures(env, case.params, take(run, -1)), "curve": run.total, "rewards": run.rewards[-1]}


def _ppo(env: Env, episodes: Array, config: Any, case: _Case) -> dict[str, Any]:
    result = afcjax.ppo.train(jax.random.fold_in(case.key, 2**31), env, case.params, config)
    return {"figures": _scored(env, episodes, result.controller, case), "curve": result.returns}


def _transplanted(env: Env, episodes: Array, operator: Operator, item: tuple[_Case, _Case]) -> dict[str, Array]:
    case, donor = item
    adapted = evaluate(donor.key, operator, Rewired(env), (donor.params, donor.wiring), max(1, len(episodes) - 1))
    return _scored(env, episodes, adapted.controller, case)


@dataclass
class _Bench:
    key: PRNGKeyArray
    operator: Operator
    env: Env
    tasks: Params
    protocol: Protocol
    on_done: Callable[[int], None] = lambda _: None

    def __post_init__(self) -> None:
        self.count = len(jax.tree.leaves(self.tasks)[0])
        self.space = self.env.action_space(take(self.tasks, 0))
        self.task, self.seed = np.indices((self.count, self.protocol.seeds)).reshape(2, -1)
        self.episodes = np.arange(self.protocol.episodes)

    def cases(self, rewired: bool = True, stream: int = 0) -> _Case:
        """A seed's random numbers on a task depend only on the key, and on the numbers of both."""

        def draw(task: Any, seed: Any) -> tuple[Array, Array]:
            key = jax.random.fold_in(jax.random.fold_in(jax.random.fold_in(self.key, stream), task), seed)
            key, wiring_key = jax.random.split(key)
            share = float(rewired and self.protocol.unknown_wiring)
            return jax.random.bits(key, (2,), "uint32"), drawn_wiring(wiring_key, self.space, share)

        seeds, wirings = jax.device_get(jax.vmap(draw)(self.task, self.seed))
        return _Case(seeds, take(self.tasks, self.task), wirings)

    def each(self, function: Callable[..., Any], items: Any, *bound: Any, **named: Any) -> Any:
        work = Partial(function, self.env, self.episodes, *bound, **named)
        return spread(work, items, self.on_done, self.env.batch_width)

    @cached_property
    def constants(self) -> list[Any]:
        return [baselines.best_constant(self.key, self.env, take(self.tasks, n)).controller for n in range(self.count)]

    def searched(self, row: str) -> Controller:
        """A baseline for each task."""
        if row == "constant":
            return stack_tasks(self.constants)
        search = baselines.best_periodic if row == "periodic" else baselines.best_linear
        return stack_tasks(
            [
                search(self.key, self.env, take(self.tasks, n), None, constant)
                for n, constant in enumerate(self.constants)
            ]
        )

    def row(self, row: str, rewards: Any) -> dict[str, Any]:
        operator = self.operator
        cases = self.cases(rewired=row not in FROM_SCRATCH)
        match row:
            case "operator" | "shuffled":
                return self.each(_in_context, (rewards if row == "shuffled" else None, cases), operator=operator)
            case "ppo" | "ppo_equal":
                episodes = self.protocol.ppo_episodes if row == "ppo" else self.protocol.episodes
                return self.each(_ppo, cases, afcjax.ppo.usual(self.env, episodes))
            case "other_context":
                donor = self.env.prepare(take(self.env.sample_tasks(self.key, 1), 0))
                donors = self.cases(stream=1)._replace(params=take(jax.device_get(take(donor, None)), 0 * self.task))
                found = self.each(_transplanted, (cases, donors), operator)
            case "constant" | "periodic" | "linear":
                found = self.each(_own_scored, (take(jax.device_get(self.searched(row)), self.task), cases))
            case _:
                idle = baselines.no_control(self.env, take(self.tasks, 0))
                controller = {"uncontrolled": idle, "fixed": operator.fixed, "cleared": _Forgetful(operator)}[row]
                found = self.each(_scored, cases, controller)
        return {"figures": found}


def usual_rows(env: Env) -> list[str]:
    """All but one of the searches: vibrations need feedback, and on a flow a linear law costs more than it shows."""
    return [row for row in ROWS if row != ("periodic" if env.cheap else "linear")]


def require_rows(rows: Sequence[str]) -> None:
    if unknown := set(rows) - set(ROWS):
        raise ValueError(f"unknown comparison {min(unknown)!r}; choose from {', '.join(ROWS)}")


def compare(
    key: PRNGKeyArray,
    operator: Operator,
    env: Env,
    tasks: Params,
    protocol: Protocol | None = None,
    rows: Sequence[str] | None = None,
    stages: Stages | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Score an operator, from an empty context, and its rivals on prepared tasks with a leading task axis.

    Args:
        rows: Names from `ROWS`, by default `usual_rows`. No control and the operator itself are always scored.
        stages: Keeps each row as it ends.
    """
    protocol = protocol or Protocol()
    stages = stages or Stages()
    rows = usual_rows(env) if rows is None else rows
    protocol.check()
    require_rows(rows)
    bench = _Bench(key, operator.replace(context=None), env, jax.device_get(tasks), protocol)
    operator.require_fit(env, take(tasks, 0))
    results: dict[str, dict[str, Any]] = {}
    for row in (row for row in ROWS if row in ("uncontrolled", "operator", *rows)):
        bench.on_done = counter(progress, ROWS[row], len(bench.task))
        name = f"{row}-rewired" if protocol.unknown_wiring and row not in FROM_SCRATCH else row
        work = Partial(bench.row, row, results.get("operator", {}).get("rewards"))
        results[row] = stages.run(f"{name}-score", work)
    results = jax.tree.map(lambda leaf: leaf.reshape(bench.count, protocol.seeds, *leaf.shape[1:]), results)
    rows = [row for row in ROWS if row in results]
    return Comparison(
        returns={row: results[row]["figures"]["return"] for row in rows},
        curves={row: results[row]["curve"] for row in ("operator", "ppo") if row in results},
        figures={row: results[row]["figures"] for row in rows},
    )
