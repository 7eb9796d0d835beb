"""Sensors: from a solver's outputs to the observation."""

import itertools
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, final

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from afcjax.choices import require_choice
from afcjax.core.outline import is_ours
from afcjax.envs.params import FlowParams, listed, one_or_each
from afcjax.envs.parts import Placed, from_tables, places_in_words, shared_or_each, side_of
from afcjax.solvers.body import PROBED, Sites, encloses
from afcjax.solvers.protocol import Outputs, Requirements


@dataclass(frozen=True)
class PressureTap:
    """The pressure coefficient on the wall, as a mean over the action.

    Args:
        position: x/c.
        side: "upper" or "lower".
    """

    position: float
    side: str = "upper"


@dataclass(frozen=True)
class ShearSensor:
    """The skin-friction coefficient, as a mean over the action. It is negative where the flow is reversed.

    Args:
        position: x/c.
        side: "upper" or "lower".
    """

    position: float
    side: str = "upper"


@dataclass(frozen=True)
class Probe:
    """A point of the flow, read at the end of the action.

    Args:
        x, y: In chords, in body axes: the chord runs from (0, 0) to (1, 0).
        quantity: "u" or "v" in those axes, "pressure" for its coefficient, or "vorticity".
    """

    x: float
    y: float
    quantity: str = "pressure"


@dataclass(frozen=True)
class Forces:
    """A balance: Cl and Cd of surface stress as means over the action, and then with `moment` Cm."""

    moment: bool = False


@dataclass(frozen=True)
class Sensor:
    """A sensor of your own.

    Args:
        function: A JAX function of the solver's outputs, a dictionary with the names of `Readings`.
        size: How many numbers it gives.
    """

    function: Callable[[Outputs], ArrayLike]
    size: int = 1

    def __post_init__(self) -> None:
        if not callable(self.function) or not isinstance(self.size, int) or self.size < 1:
            raise ValueError("a Sensor takes a function, which only Python can give, and a size of 1 or more")


KINDS = PressureTap, ShearSensor, Probe, Forces, Sensor


class Channel(NamedTuple):
    """Entries of one output."""

    output: str
    indices: tuple[int, ...] | None = (0,)
    """With None it takes one for each site of its kind, however many `params` has."""

    @property
    def sites(self) -> str:
        return self.output.partition("_")[0]


class SiteGroup(Placed, Protocol):
    def counts(self, params: FlowParams) -> dict[str, int]:
        """How many sites it has, by `Channel.sites`."""


@final
@dataclass(frozen=True)
class Taps:
    """Places on the wall."""

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        positions = listed("probe_positions", given.get("probe_positions"))
        return {"probe_positions": positions, "probe_sides": one_or_each(given, "probe_sides", 1.0, len(positions))}

    def counts(self, params: FlowParams) -> dict[str, int]:
        return {"tap": jnp.asarray(params.probe_positions).shape[-1]}

    def layout(self, params: FlowParams) -> dict[str, Array]:
        sides = jnp.broadcast_to(params.probe_sides, params.probe_positions.shape)
        return {"tap_positions": params.probe_positions, "tap_sides": sides}

    def requirements(self, params: FlowParams) -> Requirements:
        if params.probe_sides.shape not in ((), params.probe_positions.shape):
            raise ValueError("probe_positions and probe_sides must agree on the number of taps")
        return {
            "probe_positions must lie between x/c = 0 and 1": jnp.abs(params.probe_positions - 0.5) <= 0.5,
            "probe_sides must be 1 for the upper surface or -1 for the lower": jnp.abs(params.probe_sides) == 1,
        }

    def interface(self, params: FlowParams) -> dict[str, Any]:
        return {"probe_positions": params.probe_positions, "probe_sides": params.probe_sides}

    def in_words(self, params: FlowParams) -> str:
        return f"on the wall at {places_in_words(params.probe_positions, params.probe_sides)}"


@final
@dataclass(frozen=True)
class Points:
    """Places in the flow."""

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"probe_points": listed("probe_points", given.get("probe_points"), points=True)}

    def counts(self, params: FlowParams) -> dict[str, int]:
        return {"probe": jnp.asarray(params.probe_points).shape[-2]}

    def layout(self, params: FlowParams) -> dict[str, Array]:
        return {"points": params.probe_points}

    def requirements(self, params: FlowParams) -> Requirements:
        # This is too costly for every step, and a preparation keeps its verdict.
        if params.prepared is not None:
            return {}
        points = params.probe_points[:, 0] + 1j * params.probe_points[:, 1]
        in_the_flow = ~encloses(params.mesh.wall, points) & (jnp.abs(points - 0.5) <= 10)
        return {"probe_points must lie outside the body and within 10 chords of its centre": in_the_flow}

    def interface(self, params: FlowParams) -> dict[str, Any]:
        return {"probe_points": params.probe_points}

    def in_words(self, params: FlowParams) -> str:
        return f"in the flow at {len(params.probe_points)} points"


@final
@dataclass(frozen=True)
class Sensors:
    """The observation is each channel in turn. The solver measures at the sites of the groups."""

    channels: tuple[Channel | Sensor, ...]
    groups: tuple[SiteGroup, ...] = ()

    @classmethod
    def of(cls, sensors: Sequence[Any]) -> tuple["Sensors", dict[str, Any]]:
        """The part for a list of sensors, and its settings."""
        taps: list[tuple[float, float]] = []
        points: list[tuple[float, float]] = []
        channels: list[Any] = []
        for sensor in sensors:
            if isinstance(sensor, PressureTap | ShearSensor):
                channels.append(
                    Channel("tap_pressure" if isinstance(sensor, PressureTap) else "tap_shear", (len(taps),))
                )
                taps.append((sensor.position, side_of(sensor.position, sensor.side)))
            elif isinstance(sensor, Probe):
                quantity = "pressure" if sensor.quantity == "p" else sensor.quantity
                require_choice("quantity", quantity, PROBED)
                if (sensor.x, sensor.y) not in points:
                    points.append((sensor.x, sensor.y))
                channels.append(Channel(f"probe_{quantity}", (points.index((sensor.x, sensor.y)),)))
            elif isinstance(sensor, Forces):
                channels += map(Channel, ("cl", "cd", "cm")[: 3 if sensor.moment else 2])
            else:
                channels.append(sensor)
        groups: list[SiteGroup] = []
        settings: dict[str, Any] = {}
        if taps:
            groups.append(Taps())
            positions, sides = zip(*taps, strict=True)
            settings |= {"probe_positions": positions, "probe_sides": shared_or_each(sides)}
        if points:
            groups.append(Points())
            settings |= {"probe_points": points}
        return cls(_merged(channels, {"tap": len(taps), "probe": len(points)}), tuple(groups)), settings

    @property
    def has_users_functions(self) -> bool:
        return any(isinstance(each, Sensor) and not is_ours(each.function) for each in self.channels)  # type: ignore[arg-type]

    def _named(self) -> list[Channel]:
        return [channel for channel in self.channels if isinstance(channel, Channel)]

    def counts(self, params: FlowParams) -> dict[str, int]:
        return {kind: count for group in self.groups for kind, count in group.counts(params).items()}

    def size(self, params: FlowParams) -> int:
        counts = self.counts(params)
        own = sum(channel.size for channel in self.channels if isinstance(channel, Sensor))
        return own + sum(counts[each.sites] if each.indices is None else len(each.indices) for each in self._named())

    def sources(self, outputs: Outputs) -> Outputs:
        """The outputs that it may read. The rest need never be computed."""
        if any(isinstance(channel, Sensor) for channel in self.channels):
            return outputs
        return {name: outputs[name] for name in outputs.keys() & {channel.output for channel in self._named()}}

    def read(self, outputs: Outputs) -> Float[Array, " sensors"]:
        return jnp.concatenate([_read(channel, outputs) for channel in self.channels])

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for group in self.groups for name, value in group.settings(given).items()}

    def layout(self, params: FlowParams) -> Sites:
        return Sites(**{name: value for group in self.groups for name, value in group.layout(params).items()})

    def requirements(self, params: FlowParams) -> Requirements:
        for kind, count in self.counts(params).items():
            read = {index for each in self._named() if each.sites == kind for index in each.indices or range(count)}
            if read and read != set(range(count)):
                raise ValueError(f"the sensors have {len(read)} {kind}s, and their places are for {count}")
        return {words: holds for group in self.groups for words, holds in group.requirements(params).items()}

    def interface(self, params: FlowParams) -> dict[str, Any]:
        places = {name: value for group in self.groups for name, value in group.interface(params).items()}
        if not places:
            return {}
        # Places are numbers, so what is read at them becomes one too.
        kinds = repr([tuple(each) if isinstance(each, Channel) else each.size for each in self.channels])
        return places | {"kinds of sensor": np.array(zlib.crc32(kinds.encode()) % 10_000)}

    def in_words(self, params: FlowParams) -> str:
        names = (each.output.split("_")[-1] if isinstance(each, Channel) else _name(each) for each in self.channels)
        return "; ".join([", ".join(dict.fromkeys(names)), *(group.in_words(params) for group in self.groups)])


def sensor_list(sensors: Any, kinds: Sequence[type] = KINDS) -> list[Any]:
    """A user's list, in which a plain function stands for a `Sensor` of one number."""
    if isinstance(sensors, list | tuple):
        sensors = [Sensor(each) if callable(each) and not isinstance(each, type) else each for each in sensors]
    return from_tables("sensors", sensors, kinds)


def _name(sensor: Sensor) -> str:
    return getattr(sensor.function, "__name__", "a function").strip("_<>").replace("_", " ")


def _merged(channels: Sequence[Any], counts: Mapping[str, int]) -> tuple[Any, ...]:
    """Neighbours that read one output become one channel, so that the same sensors always make the same part."""
    merged: list[Any] = []
    for output, run in itertools.groupby(channels, lambda each: isinstance(each, Channel) and each.output):
        if not output:
            merged += run
            continue
        channel = Channel(output, tuple(index for each in run for index in each.indices))
        takes_all = channel.indices == tuple(range(counts.get(channel.sites, 0)))
        merged.append(channel._replace(indices=None) if takes_all else channel)
    return tuple(merged)


def _read(channel: Channel | Sensor, outputs: Outputs) -> Array:
    if isinstance(channel, Sensor):
        values = jnp.ravel(jnp.asarray(channel.function(outputs), float))
        if len(values) != channel.size:
            raise ValueError(f"a sensor gave {len(values)} numbers: list it as Sensor(function, size={len(values)})")
        return values
    if channel.output not in outputs:
        raise ValueError(
            f"there is no {channel.output}: the solver gives none, or params were prepared for other sensors"
        )
    values = jnp.ravel(outputs[channel.output])
    return values if channel.indices in (None, tuple(range(len(values)))) else values[np.array(channel.indices)]
