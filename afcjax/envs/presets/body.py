"""What the presets of a flow past one body share: from their defaults and a user's options to a `FlowEnv`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, final

import numpy as np
from jaxtyping import PRNGKeyArray

from afcjax import geometry
from afcjax.choices import require_choice
from afcjax.core.env import each_sample, host_random, latin_hypercube, stack_tasks
from afcjax.envs import rewards
from afcjax.envs.actuators import MAX_JET_SPEED, Jet, Jets
from afcjax.envs.flow_env import FlowEnv, Ranges
from afcjax.envs.metrics import ForcesAndEnergy
from afcjax.envs.params import FlowParams, params_of, plain
from afcjax.envs.parts import Actuators, as_table, from_tables
from afcjax.envs.sensors import Sensors, sensor_list
from afcjax.envs.timing import Response
from afcjax.solvers.conformal import resolutions
from afcjax.solvers.conformal.solver import ConformalSolver

_OPENFOAM_OPTIONS = "development_time", "openfoam", "processes", "timeout"
_SHAPES = {"camber": (-0.005, 0.095), "camber_position": (0.2, 0.7), "thickness": (0.055, 0.245)}


class Preset(NamedTuple):
    """A problem's defaults. Its actuators and sensors are each a part and that part's settings."""

    name: str
    flow: dict[str, float]
    actuators: tuple[Actuators, dict[str, Any]]
    sensors: tuple[Sensors, dict[str, Any]]
    reward: str
    action_time: float
    longest_interval: float
    development_time: float
    start_spacing: float
    """The time between the stored start states."""
    ramp_share: float = 1.0
    """Of the action's time, over which the jets reach it."""
    balances_jets: bool = True
    """Whether two or more reversible jets have zero net flux by default."""
    is_cylinder: bool = False
    averages_probes: bool = False


@final
@dataclass(frozen=True)
class Bodies:
    """Tasks by Latin hypercube over these ranges and the bounds of any scalar setting, such as `alpha=(14, 24)`.

    Ranges of `thickness`, `camber` and `camber_position` give NACA 4-digit sections. With `cst_variation=(0, 0.6)`,
    they range from those to CST shapes as far from them as laminar-flow and supercritical sections are.
    """

    is_cylinder: bool

    def sample(self, env: FlowEnv, key: PRNGKeyArray, count: int, ranges: Ranges) -> FlowParams:
        usual = {"reynolds": (60.0, 180.0)} if self.is_cylinder else _SHAPES
        samples = each_sample(latin_hypercube(key, count, usual | dict(ranges)))
        if self.is_cylinder:
            return stack_tasks([env.task(**sample) for sample in samples])
        foils = [geometry.naca4(*(sample.pop(name) for name in _SHAPES)) for sample in samples]
        if "cst_variation" in ranges:
            random = host_random(key)
            variations = [sample.pop("cst_variation") for sample in samples]
            foils = [geometry.vary(foil, variation, random) for foil, variation in zip(foils, variations, strict=True)]
        return stack_tasks([env.task(foil, **sample) for foil, sample in zip(foils, samples, strict=True)])

    def options_for(self, env: FlowEnv, params: FlowParams, ranges: Ranges) -> dict[str, Any]:
        # Only these and the angle choose a flow's solver, grid and time step.
        options = {name: max(ranges[name]) for name in ("reynolds", "jet_speed", "mach") if name in ranges}
        steepest = max(ranges.get("alpha", [0]), key=abs)
        has_its_grid = all(np.all(getattr(params, name, None) == np.float32(value)) for name, value in options.items())
        holds = env.solver.requirements(params.replace(alpha=steepest), env.actuators.gains(params)).values()
        return options | ({"alpha": steepest} if has_its_grid and not all(map(np.all, holds)) else {})


def build(
    preset: Preset,
    recipe: Mapping[str, Any] = {},
    /,
    *,
    airfoil: Any = None,
    resolution: str = "standard",
    solver: str = "native",
    episode_steps: int = 200,
    actuators: Sequence[Jet] | None = None,
    zero_net_flux: bool | None = None,
    sensors: Sequence[Any] | None = None,
    reward: str | rewards.Reward | None = None,
    action_time: float | None = None,
    ramp: float | None = None,
    lag: float | None = None,
    **settings: Any,
) -> tuple[FlowEnv, FlowParams]:
    """The environment and its unprepared params. docs/problems.md explains each option.

    Args:
        preset: What the options leave as it is.
        recipe: The options from which the caller made the preset.
        **settings: Fields of the params, or OpenFOAM's options.
    """
    require_choice("solver", solver, ("native", "openfoam"))
    if preset.is_cylinder and solver != "native":
        raise ValueError(f"the cylinder has only the solver 'native', not {solver!r}")
    openfoam = {name: settings.pop(name) for name in _OPENFOAM_OPTIONS if name in settings}
    if openfoam and solver == "native":
        raise ValueError(f"{min(openfoam)} is an option of the solver 'openfoam'")
    choices = _Choices({"name": preset.name, "resolution": resolution, **recipe}, settings, dict(preset.flow))
    jets = choices.actuators(preset, actuators, zero_net_flux)
    readers = choices.sensors(preset, sensors)
    function = choices.reward(preset, reward)
    timing = {"action_time": None if action_time == preset.action_time else action_time, "ramp": ramp, "lag": lag}
    choices.recipe |= {name: time for name, time in timing.items() if time is not None}
    action_time = preset.action_time if action_time is None else action_time
    if ramp is None and lag is None and preset.ramp_share < 1:
        ramp = max(preset.ramp_share * action_time, 0.01)
    response = Response.of(action_time, preset.longest_interval, ramp, lag)

    given = choices.given
    top_speed = _top_speed(given)
    physics: Any = _native(preset, resolution, action_time / response.intervals, top_speed, given)
    batch_width = 1
    if solver == "openfoam":
        from afcjax.solvers.openfoam.section_solver import SectionSolver

        probes = readers.counts(params_of(readers.settings(given))).get("probe", 0)
        physics = SectionSolver.like(physics, top_speed, probes, **openfoam)
        batch_width = physics.bridge.batch_width
        choices.recipe |= {"solver": solver, "development_time": physics.development_time}
    task = plain(given)
    if airfoil is not None or not preset.is_cylinder:
        task["airfoil"] = geometry.load("NACA0012" if airfoil is None else airfoil)
    env = FlowEnv(
        solver=physics,
        actuators=jets,
        sensors=readers,
        reward=function,
        response=response,
        metrics=ForcesAndEnergy(),
        family=Bodies(preset.is_cylinder),
        episode_steps=episode_steps,
        batch_width=batch_width,
        recipe=choices.recipe | {"settings": plain(choices.settings), "task": task},
    )
    return env, env.task()


@dataclass
class _Choices:
    """The parts that a user's options stand for. Options that make the same parts leave the same recipe."""

    recipe: dict[str, Any]
    settings: dict[str, Any]
    """Those that the recipe must keep."""
    defaults: dict[str, Any] = field(default_factory=dict)

    @property
    def given(self) -> dict[str, Any]:
        return self.defaults | self.settings

    def _note(self, option: str, parts: list[Any], numbers: dict[str, Any], are_as_preset: bool) -> None:
        if are_as_preset:
            self.settings = numbers | self.settings
        else:
            self.defaults |= numbers
            self.recipe[option] = list(map(as_table, parts))

    def actuators(self, preset: Preset, listed: Any, zero_net_flux: bool | None) -> Actuators:
        part, numbers = preset.actuators
        if listed is None:
            self.defaults |= numbers
        else:
            jets = from_tables("actuators", listed, [Jet])
            own, numbers = Jets.of(jets)
            own = replace(own, narrowest=part.narrowest) if isinstance(part, Jets) else own
            self._note("actuators", jets, numbers, own == part)
            part = own
        if zero_net_flux not in (None, True, False):
            raise ValueError("zero_net_flux must be true or false")
        if not isinstance(part, Jets):
            if zero_net_flux is not None and not zero_net_flux:
                raise ValueError("this problem's own jets have zero net flux; list others as actuators")
            return part
        can_balance = np.size(self.given["jet_positions"]) > 1 and part.is_reversible
        usual = can_balance and preset.balances_jets
        if zero_net_flux not in (None, usual):
            self.recipe["zero_net_flux"] = bool(zero_net_flux)
        return replace(part, zero_net_flux=self.recipe.get("zero_net_flux", usual), top_speed=_top_speed(self.given))

    def sensors(self, preset: Preset, listed: Any) -> Sensors:
        part, numbers = preset.sensors
        if listed is None:
            self.defaults |= numbers
            return part
        sensors = sensor_list(listed)
        own, numbers = Sensors.of(sensors)
        self._note("sensors", sensors, numbers, own == part)
        return own

    def reward(self, preset: Preset, reward: Any) -> rewards.Reward:
        function, weights = rewards.preset_of(preset.reward if reward is None else reward)
        self.settings = weights | self.settings
        if function is not rewards.PRESETS[preset.reward].function:
            self.recipe["reward"] = reward
        return function


def _top_speed(given: Mapping[str, Any]) -> float:
    speeds = np.asarray(plain(given).get("jet_speed", 1.0))
    if not np.all((speeds >= 0) & (speeds <= MAX_JET_SPEED)):
        raise ValueError(f"jet_speed must lie between 0 and {MAX_JET_SPEED:g}")
    return 1.0 if np.all(speeds <= 1) else MAX_JET_SPEED


def _native(
    preset: Preset, resolution: str, interval: float, top_speed: float, given: Mapping[str, Any]
) -> ConformalSolver:
    if preset.is_cylinder:
        table = resolutions.CYLINDER_IN_GAS if "mach" in given else resolutions.CYLINDER
    else:
        table = resolutions.AIRFOIL_IN_GAS if "mach" in given else resolutions.AIRFOIL
    for name in "reynolds", "alpha":
        if np.ndim(given[name]):
            raise ValueError(f"{name} must be one number")
    return ConformalSolver(
        band=resolutions.choose(table, resolution, given["reynolds"], interval, top_speed, given["alpha"]),
        resolution=resolution,
        development_steps=round(preset.development_time / interval),
        start_spacing=max(1, round(preset.start_spacing / interval)),
        is_cylinder=preset.is_cylinder,
        averages_probes=preset.averages_probes,
    )
