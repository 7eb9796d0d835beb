"""Rewards: functions from a step's readings to a number.

A reward's keyword-only arguments that default to floats are settings, and so leaves of `params`.
"""

import inspect
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from afcjax.choices import require_choice

# Jets can bring the drag through zero, where a ratio would be unbounded.
_LEAST_DRAG = 0.02


class _UnknownReading(AttributeError, ValueError):
    """It is bad input to `make`, and a missing attribute to `getattr`."""


class Readings(SimpleNamespace):
    """What a reward sees of one step: every output of the solver as a mean over the action, and these.

    Attributes:
        actuators: (actuators,) the levels that the action asks of them, such as each jet's peak velocity.
        command: (actions,) the action after its bounds and the wiring.
        observation: (sensors,) without noise.
        time: At the end of the step, from the start of the episode, in the solver's unit.
        step: How many steps the episode has had, this one included.

    A flow past a body has the coefficients `cl`, `cd` and `cm` of surface stress, `jet_cl` and `jet_cd` of the jets'
    momentum flux, and `power`; each also as the episode's mean so far, as in `mean_cl`, and as the uncontrolled mean,
    as in `cl0`. It has `momentum_coefficient`, and `wall_pressure` and `wall_shear` at each wall node, too.
    """

    def replace(self, **changes: Any) -> "Readings":
        return Readings(**vars(self) | changes)

    def __getattr__(self, name: str) -> Any:
        raise _UnknownReading(f"the readings have no {name!r}; they hold {', '.join(sorted(vars(self)))}")


Reward = Callable[..., ArrayLike]


def settings_of(reward: Reward) -> dict[str, float]:
    return {
        name: argument.default
        for name, argument in inspect.signature(reward).parameters.items()
        if argument.kind is argument.KEYWORD_ONLY and isinstance(argument.default, float)
    }


def lift_and_drag(
    readings: Readings,
    *,
    lift_weight: float = 1.0,
    drag_weight: float = 0.5,
    lift_to_drag_weight: float = 0.0,
    action_weight: float = 0.1,
) -> Array:
    """{lift_weight} Cl - {drag_weight} Cd + {lift_to_drag_weight} mean Cl / mean Cd - {action_weight} √‖jets‖"""

    def worth(steps: Array, lift: Array, drag: Array) -> Array:
        """From sums over so many steps."""
        return steps * lift / jnp.maximum(drag, _LEAST_DRAG * jnp.maximum(steps, 1))

    # These changes add up to the ratio of the episode's means. A ratio at each step would pay for brief dips in drag.
    lift = readings.step * readings.mean_cl
    drag = readings.step * readings.mean_cd
    ratio = worth(readings.step, lift, drag) - worth(readings.step - 1, lift - readings.cl, drag - readings.cd)
    squared = jnp.sum(readings.actuators**2)
    # The inner `where` makes the gradient at zero action zero instead of NaN.
    effort = jnp.where(squared > 0, jnp.where(squared > 0, squared, 1) ** 0.25, 0)
    return lift_weight * readings.cl - drag_weight * readings.cd + lift_to_drag_weight * ratio - action_weight * effort


def drag(readings: Readings, *, power_weight: float = 1.0) -> Array:
    """Cd0 - net Cd - {power_weight} power"""
    return readings.cd0 - readings.cd - readings.jet_cd - power_weight * readings.power


def track_lift(readings: Readings, *, target_lift: float = 1.0, power_weight: float = 0.1) -> Array:
    """-|net Cl - {target_lift}| - {power_weight} power"""
    return -jnp.abs(readings.cl + readings.jet_cl - target_lift) - power_weight * readings.power


def steady_lift(readings: Readings, *, power_weight: float = 0.1) -> Array:
    """-|net Cl - Cl0| - {power_weight} power"""
    return track_lift(readings, target_lift=readings.cl0, power_weight=power_weight)


def drag_and_lift_size(readings: Readings, *, lift_weight: float = 0.2) -> Array:
    """Cd0 - Cd - {lift_weight} |Cl|"""
    return readings.cd0 - readings.cd - lift_weight * jnp.abs(readings.cl)


def jet_paper(
    readings: Readings,
    *,
    reward_offset: float = 3.0,
    drag_weight: float = 1.0,
    lift_weight: float = 0.0,
    lift_size_weight: float = 0.2,
    action_weight: float = 0.0,
) -> Array:
    """{reward_offset} - {drag_weight} Cd + {lift_weight} Cl - {lift_size_weight} |Cl| - {action_weight} jet²"""
    lift = lift_weight * readings.cl - lift_size_weight * jnp.abs(readings.cl)
    return reward_offset - drag_weight * readings.cd + lift - action_weight * jnp.sum(readings.actuators**2)


def instant_lift_to_drag(readings: Readings) -> Array:
    """Cl / Cd"""
    return readings.cl / jnp.maximum(readings.cd, _LEAST_DRAG)


def vibration(
    readings: Readings, *, displacement_weight: float = 1.0, velocity_weight: float = 1.0, action_weight: float = 0.0
) -> Array:
    """-{displacement_weight} (|x| + |y|) - {velocity_weight} (|x'| + |y'|) - {action_weight} |action|"""
    x, y, _, dx, dy, _ = jnp.abs(readings.deviation)
    effort = jnp.abs(readings.command[0])
    return -(displacement_weight * (x + y) + velocity_weight * (dx + dy) + action_weight * effort)


class Preset(NamedTuple):
    function: Reward
    settings: dict[str, float] = {}  # noqa: RUF012 (it is only read)


PRESETS = {
    "lift-minus-drag": Preset(lift_and_drag),
    "lift-to-drag": Preset(
        lift_and_drag, {"lift_weight": 0.0, "drag_weight": 0.0, "lift_to_drag_weight": 1.0, "action_weight": 0.0}
    ),
    "drag": Preset(drag),
    "track-lift": Preset(track_lift),
    "steady-lift": Preset(steady_lift),
    "rabault": Preset(drag_and_lift_size),
    "hydrogym": Preset(instant_lift_to_drag),
    "paper": Preset(jet_paper, {"lift_weight": 0.0, "lift_size_weight": 0.2}),
    "signed": Preset(jet_paper, {"lift_weight": 0.2, "lift_size_weight": 0.0}),
}
"""For a flow past a body."""


def preset_of(reward: str | Reward) -> Preset:
    if callable(reward):
        return Preset(reward)
    require_choice("reward", reward, PRESETS)
    return PRESETS[reward]


def is_preset(reward: Reward) -> bool:
    return reward.__module__ == __name__


def in_words(reward: Reward, settings: dict[str, float]) -> str:
    """A preset's formula with its weights, or the name of a user's function."""
    numbers = {name: f"{value:g}" for name, value in settings.items()}
    if is_preset(reward) and reward.__doc__:
        formula = reward.__doc__.format(**numbers).replace("- -", "+ ").replace("+ -", "- ")
        # Terms of no weight are left out, as are weights of one.
        terms = re.split(r" (?=[-+] \d)", formula)
        kept = " ".join(term for term in terms if not re.match(r"([-+] ?)?0 ", term))
        return re.sub(r"(?<![\d.])1 (?![-+] )", "", kept).removeprefix("+ ") or "0"
    name = getattr(reward, "__name__", "<lambda>")
    words = "your function" + ("" if name == "<lambda>" else f" {name}")
    return ", ".join([words, *(f"{name} {number}" for name, number in numbers.items())])
