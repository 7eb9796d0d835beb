"""A search for the best open-loop forcing in few episodes."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import PRNGKeyArray

from afcjax.agents import baselines
from afcjax.agents.arena import Arena, Entrant
from afcjax.core.controller import Constant, Controller, Periodic
from afcjax.core.env import host_random
from afcjax.core.evaluation import schedule
from afcjax.envs import Box, Env, Params

_WAVES = (5.0, 6.0), (1.5, 2.5), (0.0, 2.0), (0.5, 0.5), (0.0, 0.4)
"""Means and amplitudes, as multiples of a pattern. Clipped, they hold it with a brief or a longer reversal, alternate
it, pulse it, and make a gentle sine."""
_SHORTEST_PERIOD = 5.0
_NYQUIST = 2.0
_PACES = 0.12, 0.08, 0.06, 0.03
"""The change in the logarithm of the leader's period, by generation."""
_CONSTANT_SHARE = 0.4
_PARENTS = 3
_FINALISTS = 3
_STRENGTHS = 0.25, 0.5, 0.75, 0.95
_SAME = 0.3
"""Forcings are alike if their log-periods, and their mean effects and amplitudes over the largest, differ by less."""


class Forcings(NamedTuple):
    """Each list is ranked, the best first."""

    constant: list[Entrant]
    periodic: list[Entrant]
    """Empty for discrete actions."""


def search(key: PRNGKeyArray, arena: Arena, episodes: float) -> Forcings:
    """Try constant actions, then waves of many patterns and periods, and then variations on the leaders.

    Args:
        episodes: About how many to spend, the ranking of the leaders from further starts included.
    """
    constants: list[Entrant] = []

    def returns(actions: np.ndarray) -> np.ndarray:
        tried = [Entrant("constant", Constant(action)) for action in actions]
        constants.extend(tried)
        arena.rate(tried, 1)
        return np.array([arena.gain(each) for each in tried])

    arena.rate([arena.off], 1)
    most = round(_CONSTANT_SHARE * episodes)
    is_affordable = sum(baselines.trials(arena.env, arena.params)) <= most
    baselines.best_constant(key, arena.env, arena.params, returns, episodes=None if is_affordable else most)
    constants = arena.ranked(constants)
    # One start picks luck in a chaotic flow.
    constants = arena.playoff(constants[:_FINALISTS], most_starts=2) + constants[_FINALISTS:]
    space = arena.env.action_space(arena.params)
    if not isinstance(space, Box):
        return Forcings(constants, [])

    random = host_random(key)
    left = max(2, round(0.92 * episodes) - len(constants))
    waves: list[Entrant] = []

    def try_out(tried: list[Periodic]) -> None:
        new = [Entrant("periodic", wave) for wave in tried]
        arena.rate(new, 1)
        waves.extend(new)
        waves.sort(key=lambda entrant: -entrant.settled)

    try_out(_first_waves(random, arena, constants, left - left // 2))
    for generation, count in enumerate(np.diff(np.linspace(0, left // 2, len(_PACES) + 1).astype(int))):
        parents: list[Any] = [entrant.controller for entrant in distinct(arena, waves, _PARENTS)]
        # Resonances are narrow, so every generation tries the leader at a longer and a shorter period.
        retimed = [_retimed(space, parents[0], np.exp(sign * _PACES[generation])) for sign in (1, -1)]
        varied = [_varied(random, space, parents[number // 2 % len(parents) * (number % 2)]) for number in range(count)]
        try_out((retimed + varied)[:count])
    finalists = list(dict.fromkeys([*waves[: _FINALISTS - 1], arena.ranked(waves)[0]]))
    return Forcings(
        constants, arena.playoff(finalists, most_starts=3) + [each for each in waves if each not in finalists]
    )


def _patterns(arena: Arena, constants: list[Entrant], rest: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The strong constant actions in their order, as departures from rest that reach as far as there is room."""

    def effects(departures: np.ndarray) -> np.ndarray:
        found = baselines.effects(arena.env, arena.params, np.vstack([rest, rest + departures]))
        return found[1:] - found[:1]

    def full(rows: np.ndarray, size: Any = 1) -> np.ndarray:
        return rows / np.maximum(abs(rows / size).max(axis=1, keepdims=True), 1e-12)

    departures = np.array([each.controller.action for each in constants]) - rest  # type: ignore[attr-defined]
    levels = effects(departures)
    if levels.shape == departures.shape:
        # Jets with zero net flux do the same for many actions. Of those, the one like its effect clips evenly.
        is_own_cause = abs(full(effects(full(levels, room))) - full(levels)).max(axis=1, keepdims=True) < 0.05
        departures = np.where(is_own_cause, levels, departures)
    sizes = abs(levels).max(axis=1)
    return full(departures[sizes >= 0.6 * sizes.max()], room)


def _first_waves(random: np.random.Generator, arena: Arena, constants: list[Entrant], count: int) -> list[Periodic]:
    """A sweep of periods on the best constant pattern, and a Latin hypercube of patterns, waves and periods."""
    space = arena.env.action_space(arena.params)
    rest = np.asarray(space.clip(np.zeros(space.shape)))
    room = np.where(space.reach > 0, np.maximum(space.bounds[1] - rest, rest - space.bounds[0]), 1)
    patterns = _patterns(arena, constants, rest, room)
    longest = max(arena.env.episode_steps / 4, _SHORTEST_PERIOD + 1)

    def wave(pattern: int, shape: int, place: float) -> Periodic:
        mean, amplitude = _WAVES[shape]
        period = _SHORTEST_PERIOD * (longest / _SHORTEST_PERIOD) ** place
        means, amplitudes = mean * patterns[pattern], amplitude * patterns[pattern]
        if mean + amplitude > 1:
            # A wave that is clipped would drive a weak actuator as hard as the others, so that one is held instead.
            driven = room * np.sign(patterns[pattern]) * (abs(patterns[pattern]) >= room / 2)
            means, amplitudes = np.where(driven, mean * driven, patterns[pattern]), amplitude * driven
        return Periodic(rest + means, amplitudes, np.array(period))  # type: ignore[arg-type]

    swept = count // 3
    drawn = count - swept
    pattern, shape, place = ((random.permutation(drawn) + random.random(drawn)) / drawn for _ in range(3))
    # Better constant patterns and longer periods are the likelier to do well.
    rows = zip((pattern**2 * len(patterns)).astype(int), (shape * len(_WAVES)).astype(int), place**0.6, strict=True)
    return [wave(0, 0, place) for place in ((np.arange(swept) + 0.5) / max(swept, 1)) ** 0.6] + [wave(*r) for r in rows]


def _retimed(space: Box, parent: Periodic, factor: float) -> Periodic:
    """With a longer or shorter period. Brief pulses keep their length, which the flow responds to on its own."""
    mean, amplitude = np.asarray(parent.mean) - space.middle, np.asarray(parent.amplitude)
    bias = abs(mean) / np.maximum(abs(amplitude), 1e-12)
    has_pulses = (bias > 0.5) & (bias < 1) & (abs(mean) > space.reach)
    # The time for which the wave lies beyond the middle is in proportion to this angle.
    angle = np.arccos(np.minimum(bias, 1)) / factor
    amplitude = np.where(has_pulses, factor**2 * amplitude, amplitude)
    mean = np.where(has_pulses, np.sign(mean) * abs(amplitude) * np.cos(angle), mean)
    return Periodic(space.middle + mean, amplitude, np.maximum(factor * parent.period, _NYQUIST))  # type: ignore[arg-type]


def _varied(random: np.random.Generator, space: Box, parent: Periodic) -> Periodic:
    """With another pattern, strength, duty cycle and period, each a little."""
    strength, duty, pace = np.exp(random.normal(size=3) * [0.4, 0.15, 0.05])
    strengths = strength * np.exp(0.2 * random.normal(size=space.shape))
    shift, swell = 0.1 * space.reach * random.normal(size=(2, *space.shape))
    mean = space.middle + strengths * duty * (parent.mean - space.middle) + shift
    return Periodic(mean, strengths * parent.amplitude + swell, np.maximum(pace * parent.period, _NYQUIST))  # type: ignore[arg-type]


def applied(env: Env, params: Params, forcing: Controller) -> np.ndarray:
    """What the actuators do at each step of an episode, as (steps, actuators)."""
    return baselines.effects(env, params, schedule(env, params, forcing))


def strong_leaders(arena: Arena, forcings: Forcings) -> list[Controller]:
    """The best forcing above each of several strengths. Where effort is costly, the very best does little."""
    ranked = [entrant.controller for entrant in arena.ranked([*forcings.constant, *forcings.periodic])]
    rest = applied(arena.env, arena.params, arena.off.controller)
    strengths = np.array([abs(applied(arena.env, arena.params, each) - rest).mean() for each in ranked])
    places = {int(np.argmax(strengths >= share * strengths.max())) for share in _STRENGTHS}
    return [ranked[place] for place in sorted(places)]


def distinct(arena: Arena, ranked: list[Entrant], count: int) -> list[Entrant]:
    """The best so many open-loop entrants, but for those much like a better one."""
    chosen: dict[Entrant, np.ndarray] = {}
    largest = 1e-12
    for entrant in ranked:
        forcing: Any = entrant.controller
        levels = applied(arena.env, arena.params, forcing)
        largest = max(largest, abs(levels).max())
        log_period = np.log(forcing.period) if isinstance(forcing, Periodic) else 0
        traits = np.array([log_period, *levels.mean(axis=0), *levels.std(axis=0)])
        scales = np.array([1, *[largest] * (len(traits) - 1)])
        if all((abs(traits - other) > _SAME * scales).any() for other in chosen.values()):
            chosen[entrant] = traits
        if len(chosen) == count:
            break
    return list(chosen)
