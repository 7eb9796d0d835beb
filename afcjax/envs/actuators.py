"""Actuators: from a command within the action's bounds to the levels that drive a solver."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, final

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from afcjax.choices import require_choice
from afcjax.core.spaces import Box
from afcjax.envs.params import FlowParams, listed, one_or_each
from afcjax.envs.parts import numbers_in_words, places_in_words, shared_or_each, side_of
from afcjax.solvers.body import Openings
from afcjax.solvers.protocol import Requirements
from afcjax.solvers.surface import balance

MAX_JETS = 32
MAX_JET_SPEED = 2.0
_BULGES = {"parabolic": 1.0, "uniform": 0.0}
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Jet:
    """A slot in the wall that blows for a positive action and sucks for a negative one.

    Args:
        position: x/c of its centre. At 0 it lies across the nose.
        side: "upper" or "lower".
        angle: In degrees from the wall: 90 is normal to it, 0 downstream along it, and 180 upstream.
        width: In chords along the wall.
        speed: Its peak velocity at an action of one, in units of the free stream's.
        profile: Across the slot: "parabolic" or "uniform".
        bounds: The least and greatest action, within -1 and 1: (-1, 0) only sucks.
    """

    position: float
    side: str = "upper"
    angle: float = 90.0
    _: KW_ONLY
    width: float = 0.05
    speed: float = 1.0
    profile: str = "parabolic"
    bounds: tuple[float, float] = (-1.0, 1.0)

    def __post_init__(self) -> None:
        side_of(self.position, self.side)
        require_choice("profile", self.profile, _BULGES)
        is_pair = np.shape(self.bounds) == (2,) and np.asarray(self.bounds).dtype.kind in "iuf"
        if not is_pair or not -1 <= self.bounds[0] <= 0 <= self.bounds[1] <= 1 or self.bounds[0] == self.bounds[1]:
            raise ValueError("a jet's bounds must be two different numbers, one from -1 to 0 and one from 0 to 1")


@final
@dataclass(frozen=True)
class Jets:
    """Jets with an action each. The first three fields are one value for all, or a tuple with one for each."""

    low: Any = -1.0
    high: Any = 1.0
    bulges: Any = 1.0
    zero_net_flux: bool = False
    narrowest: float = 0.02
    top_speed: float = 1.0
    """The highest `jet_speed` that the solver's time step was chosen for."""

    @classmethod
    def of(cls, jets: Sequence[Jet]) -> tuple["Jets", dict[str, Any]]:
        """The part for a list of jets, and its settings."""
        part = cls(
            low=shared_or_each([float(jet.bounds[0]) for jet in jets]),
            high=shared_or_each([float(jet.bounds[1]) for jet in jets]),
            bulges=shared_or_each([_BULGES[jet.profile] for jet in jets]),
        )
        return part, {
            "jet_positions": [jet.position for jet in jets],
            "jet_sides": shared_or_each([side_of(jet.position, jet.side) for jet in jets]),
            "jet_angles": shared_or_each([jet.angle for jet in jets]),
            "jet_widths": shared_or_each([jet.width for jet in jets]),
            "jet_speed": shared_or_each([jet.speed for jet in jets]),
        }

    @property
    def is_reversible(self) -> bool:
        return (self.low, self.high) == (-1, 1)

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        positions = listed("jet_positions", given.get("jet_positions"), MAX_JETS)
        count = len(positions)
        return {
            "jet_positions": positions,
            "jet_sides": one_or_each(given, "jet_sides", 1.0, count),
            "jet_angles": one_or_each(given, "jet_angles", 90.0, count),
            "jet_widths": np.full(count, 0.05),
            "jet_speed": one_or_each(given, "jet_speed", 1.0, count),
        }

    def space(self, params: FlowParams) -> Box:
        return Box(self.low, self.high, jnp.asarray(params.jet_positions).shape[-1:])

    def layout(self, params: FlowParams) -> Openings:
        numbers = params.jet_positions, params.jet_sides, params.jet_widths, params.jet_angles, jnp.array(self.bulges)
        return Openings(*jnp.broadcast_arrays(*numbers))

    def gains(self, params: FlowParams) -> Array:
        return params.jet_speed

    def levels(self, params: FlowParams, command: Array) -> Array:
        if self.zero_net_flux:
            # Speeds in proportion to the highest, so that a `jet_speed` of zero divides nothing by zero.
            relative = jnp.maximum(params.jet_speed, _ROUNDING) / jnp.maximum(params.jet_speed.max(), _ROUNDING)
            command = balance(command, relative * self.layout(params).flow_rates)
        return params.jet_speed * command

    def requirements(self, params: FlowParams) -> Requirements:
        count = params.jet_positions.shape
        shared = params.jet_sides, params.jet_angles, params.jet_speed, self.low, self.high, self.bulges
        agree = params.jet_widths.shape == params.wiring.shape[1:] == count
        if not agree or any(np.shape(values) not in ((), count) for values in shared):
            raise ValueError("jet_positions, jet_widths, wiring and the rest must agree on the number of jets")
        if self.zero_net_flux and (count == (1,) or not self.is_reversible):
            raise ValueError("zero_net_flux needs two or more jets, each with the bounds -1 and 1")
        positions = params.jet_positions
        widths = params.jet_widths
        requirements = {
            f"jet_widths must lie between {self.narrowest:g} and 0.3": (widths >= self.narrowest) & (widths <= 0.3),
            "jet_positions must keep each jet from x/c = 0 on, and wholly ahead of 0.97": (
                (positions >= 0) & (positions + widths / 2 <= 0.97 + _ROUNDING)
            ),
            "jet_sides must be 1 for the upper surface or -1 for the lower": jnp.abs(params.jet_sides) == 1,
            "jet_angles must lie between 0 and 180 degrees": jnp.abs(params.jet_angles - 90) <= 90,
            f"jet_speed must lie between 0 and {self.top_speed:g} for this environment's time step": (
                (params.jet_speed >= 0) & (params.jet_speed <= self.top_speed)
            ),
        }
        if self.zero_net_flux:
            requirements["with zero_net_flux, jet_angles must lie between 5 and 175 degrees"] = (
                jnp.abs(params.jet_angles - 90) <= 85
            )
        # This one is too costly for every step, and a preparation keeps its verdict.
        if params.prepared is None:
            requirements["jets must not overlap"] = self.layout(params).are_apart(params.mesh.wall)
        return requirements

    def interface(self, params: FlowParams) -> dict[str, Any]:
        return {"jet_positions": params.jet_positions, "jet_sides": params.jet_sides, "jet_angles": params.jet_angles}

    def in_words(self, params: FlowParams) -> str:
        words = [
            f"jets at {places_in_words(params.jet_positions, params.jet_sides)}",
            f"widths {numbers_in_words(params.jet_widths)}",
            f"at {numbers_in_words(params.jet_angles)}° to the wall",
            f"peak speed {numbers_in_words(params.jet_speed)} U",
        ]
        if not self.is_reversible:
            words.append(f"actions from {numbers_in_words(self.low)} to {numbers_in_words(self.high)}")
        return "; ".join(words + ["zero net flux"] * self.zero_net_flux)


@final
@dataclass(frozen=True)
class OpposedJets:
    """One action blows from a jet at the top of a cylinder, and sucks as much at the bottom."""

    width: float
    most_flow: float
    """The greatest `jet_flow_rate`, which is that of each jet at an action of one, in units of U D."""

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"jet_flow_rate": self.most_flow}

    def space(self, params: FlowParams) -> Box:
        return Box(-1.0, 1.0, (1,))

    def layout(self, params: FlowParams) -> Openings:
        return Openings(*jnp.broadcast_arrays(0.5, jnp.array([1.0, -1.0]), self.width, 90.0, 1.0))

    def gains(self, params: FlowParams) -> Array:
        return params.jet_flow_rate / (2 / 3 * self.width)

    def levels(self, params: FlowParams, command: Array) -> Array:
        return command * np.array([1.0, -1.0]) * self.gains(params)

    def requirements(self, params: FlowParams) -> Requirements:
        within = (params.jet_flow_rate >= 0) & (params.jet_flow_rate <= self.most_flow)
        return {f"jet_flow_rate must lie between 0 and {self.most_flow}": within}

    def interface(self, params: FlowParams) -> dict[str, Any]:
        return {}

    def in_words(self, params: FlowParams) -> str:
        degrees = np.degrees(2 * self.width)
        return f"opposed jets at top and bottom, {degrees:g}° wide; flow rates up to {params.jet_flow_rate:g} U D"


@final
@dataclass(frozen=True)
class Gains:
    """Actuators that the solver itself places. An action is multiplied by a setting: one number, or one for each."""

    setting: str
    default: Any
    flow_rates: tuple[float, ...] | None = None
    """Of each at a level of one, if their net flux is to be held at zero."""

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {self.setting: self.default}

    def space(self, params: FlowParams) -> Box:
        return Box(-1.0, 1.0, (int(np.size(self.default)),))

    def layout(self, params: FlowParams) -> None:
        return None

    def gains(self, params: FlowParams) -> Array:
        return getattr(params, self.setting)

    def levels(self, params: FlowParams, command: Array) -> Array:
        if self.flow_rates is not None:
            command = balance(command, self.gains(params) * np.array(self.flow_rates))
        return self.gains(params) * command

    def requirements(self, params: FlowParams) -> Requirements:
        return {}

    def interface(self, params: FlowParams) -> dict[str, Any]:
        return {}

    def in_words(self, params: FlowParams) -> str:
        return f"{self.setting} up to {numbers_in_words(self.gains(params))}"
