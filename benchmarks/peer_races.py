"""The tables of peers.py."""

import multiprocessing
import time
from functools import partial

import jax
import numpy as np
from common import mean_and_spread, show
from peer_adapters import rejax_learner, rejax_train, stable_baselines

import afcjax
from afcjax import dqn, ppo
from afcjax.agents import learning
from afcjax.batching import on_each_device
from afcjax.envs import Discretize

ENV, PARAMS = afcjax.make("viv")
CORES = jax.local_device_count()
CHUNKS = 8, 16, 64
REPEATS = 3
# Rejax's sampling slows in step with the buffer's size, so the buffer is small.
RACES = {
    "PPO 32×32": (ENV, ppo.Config(hidden=(32, 32), episodes=4)),
    "PPO 64×64": (ENV, ppo.Config(hidden=(64, 64), episodes=3)),
    "DQN 64×64": (Discretize(ENV, 9), dqn.Config(hidden=(64, 64), episodes=1, buffer=1000, exploration_episodes=20.0)),
}


def keys(count):
    return jax.random.split(jax.random.key(0), count)


def ours(env, config, key):
    return learning.train(key, env, PARAMS, config).controller


def theirs(env, config):
    return partial(rejax_train, rejax_learner(env, PARAMS, config), config)


def on_all_cores(train, chunk=None):
    """A peer's batch, shared among the cores, and on each either whole or in chunks."""
    run = jax.vmap(train) if chunk is None else partial(jax.lax.map, train, batch_size=chunk)
    return partial(on_each_device, lambda _, keys: run(keys), None)


def seconds(functions, argument):
    """Each function's times, taken in turn so that a drifting machine favours none."""
    compiled = {name: jax.jit(function).lower(argument).compile() for name, function in functions.items()}
    times = {name: [] for name in functions}
    for _ in range(REPEATS):
        for name, function in compiled.items():
            began = time.perf_counter()
            jax.block_until_ready(function(argument))
            times[name].append(time.perf_counter() - began)
    return {name: np.array(values) for name, values in times.items()}


def with_stable_baselines(config, episodes):
    """Rates and returns of one agent a core, run at once."""
    with multiprocessing.get_context("spawn").Pool(CORES) as pool:
        settings = {"hidden": config.hidden, "episodes": episodes}
        return np.transpose(pool.map(partial(stable_baselines, settings), range(CORES)))


def speed(agents):
    rows = []
    for name, (env, config) in RACES.items():
        peer = theirs(env, config)
        trial = seconds({chunk: on_all_cores(peer, chunk) for chunk in CHUNKS}, keys(CORES * max(CHUNKS)))
        chunk = min(trial, key=lambda chunk: trial[chunk].min())
        batches = {
            "afcjax, jax.vmap": jax.vmap(partial(ours, env, config)),
            "Rejax, jax.vmap": jax.vmap(peer),
            "Rejax, jax.vmap on each core": on_all_cores(peer),
            f"Rejax, chunks of {chunk} on each core": on_all_cores(peer, chunk),
        }
        steps = agents * config.episodes * env.episode_steps
        many = {way: steps / times for way, times in seconds(batches, keys(agents)).items()}
        if isinstance(config, ppo.Config):
            many["Stable-Baselines3, a process a core"] = CORES * with_stable_baselines(config, 20)[0]
        long = config.replace(episodes=30 * config.episodes)
        singles = {"afcjax": partial(ours, env, long), "Rejax": theirs(env, long)}
        one = {way: long.episodes * env.episode_steps / times for way, times in seconds(singles, keys(1)[0]).items()}
        for count, rates in (agents, many), (1, one):
            own = np.median(next(iter(rates.values())))
            for way, rate in rates.items():
                figure = f"{np.median(rate):,.0f} ± {np.ptp(rate) / 2:,.0f}"
                rows.append([name, count, way, figure, f"{own / np.median(rate):.2f}×"])
    show("Speed: the median ± half the range", ["Learner", "Agents", "Run by", "Steps a second", "Our lead"], rows)


def scored(env, learn, count):
    """Each seed's mean return over 16 start phases, without exploration noise."""

    def score(key):
        controller = learn(key)
        return jax.vmap(lambda start: afcjax.rollout(start, env, PARAMS, controller).total)(keys(16)).mean()

    return mean_and_spread(np.asarray(jax.jit(on_all_cores(score, 16))(keys(count))), 1) + f" ({count})"


def returns(_):
    rows = []
    for name, (env, config) in RACES.items():
        config, seeds = config.replace(episodes=100), 32 if isinstance(config, ppo.Config) else 16
        row = [name, scored(env, partial(ours, env, config), seeds), ""]
        if isinstance(config, ppo.Config):
            row[-1] = mean_and_spread(with_stable_baselines(config, config.episodes)[1], 1) + f" ({CORES})"
        rows.append(row)
    show("Return after 100 episodes (seeds)", ["Learner", "afcjax", "Stable-Baselines3"], rows)
