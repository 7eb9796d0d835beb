"""What `FlowEnv` asks of its parts, and the lists in which users state them.

A part is a frozen dataclass of what fixes array shapes. Its numbers are fields of `params`, which it names in
`settings`, so that one compilation serves them all.
"""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from jaxtyping import Array, Float

from afcjax.choices import require_choice
from afcjax.core.spaces import Box
from afcjax.envs.params import FlowParams
from afcjax.envs.rewards import Readings
from afcjax.solvers.protocol import Requirements

SIDES = {"upper": 1.0, "lower": -1.0, "nose": 1.0}


class Placed(Protocol):
    """Actuators, or sensors, at places of the user's choice."""

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Its own fields of `params` at their defaults, in the sizes that the given settings call for."""

    def requirements(self, params: FlowParams) -> Requirements: ...

    def layout(self, params: FlowParams) -> Any:
        """Where they are, as a pytree for `Solver.case`. When it changes, the task must be prepared again."""

    def interface(self, params: FlowParams) -> dict[str, Any]:
        """Its entries of `Env.interface`."""

    def in_words(self, params: FlowParams) -> str: ...


class Actuators(Placed, Protocol):
    def space(self, params: FlowParams) -> Box: ...

    def gains(self, params: FlowParams) -> Array:
        """The level that a command of one gives: one number, or one for each actuator."""

    def levels(self, params: FlowParams, command: Float[Array, " actions"]) -> Float[Array, " actuators"]:
        """What the solver is given for a command within the bounds."""


class Metrics(Protocol):
    """What an episode is judged by besides its return."""

    def per_step(self, reward: Callable[[Readings], Array], readings: Readings) -> dict[str, Array]:
        """Further entries of a step's `info`."""

    def summarize(self, params: FlowParams, info: dict[str, Array]) -> dict[str, Array]: ...


def kind_of(part: type) -> str:
    """The name of a class in a problem file: `pressure-tap` for `PressureTap`."""
    return re.sub(r"(?<!^)(?=[A-Z])", "-", part.__name__).lower()


def as_table(part: Any) -> dict[str, Any]:
    """A part as a problem file holds it, without the fields that are at their defaults."""
    table = {"kind": kind_of(type(part))}
    for field in dataclasses.fields(part):
        value = getattr(part, field.name)
        if not np.array_equal(value, np.array(field.default)):
            table[field.name] = value if callable(value) else np.asarray(value).tolist()
    return table


def from_tables(option: str, parts: Any, classes: Sequence[type]) -> list[Any]:
    """A user's list of parts, each an instance of one of these classes or a table with its `kind` and fields."""
    kinds = {kind_of(each): each for each in classes}
    if not isinstance(parts, list | tuple) or not parts:
        raise ValueError(f"{option} must be a list of one or more of {', '.join(each.__name__ for each in classes)}")

    def part(item: Any) -> Any:
        if isinstance(item, tuple(classes)):
            return item
        if not isinstance(item, Mapping):
            raise ValueError(f"{option} may hold {', '.join(each.__name__ for each in classes)}, and not {item!r}")
        fields = dict(item)
        kind = fields.pop("kind", next(iter(kinds)) if len(kinds) == 1 else None)
        require_choice(f"kind of {option}", kind, kinds)
        try:
            return kinds[kind](**fields)
        except TypeError as error:
            raise ValueError(f"in {option}, a {kind}: {str(error).partition('() ')[2] or error}") from None

    return list(map(part, parts))


def side_of(position: Any, side: str) -> float:
    """One for the upper surface, and minus one for the lower."""
    require_choice("side", side, SIDES)
    if side == "nose" and position != 0:
        raise ValueError(f"the nose is at x/c = 0, not {position}; give the side 'upper' or 'lower'")
    return SIDES[side]


def shared_or_each(values: Sequence[Any]) -> Any:
    """One value if all are the same, and otherwise all of them."""
    return values[0] if all(value == values[0] for value in values) else tuple(values)


def places_in_words(positions: Array, sides: Array) -> str:
    places = (f"{x:g}" + (" lower" if side < 0 else "") for x, side in np.broadcast(positions, sides))
    return f"x/c = {', '.join(places)}"


def numbers_in_words(values: Any) -> str:
    return ", ".join(f"{value:g}" for value in np.ravel(values))
