"""What a control run hands to the page and the CSV."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from afcjax.snapshot import Snapshot

if TYPE_CHECKING:
    from afcjax.agents.waveform import Waveform
    from afcjax.core.scores import Score
    from afcjax.workflows.checking import Check


@dataclass(frozen=True, eq=False)
class Case:
    """One way of running the actuators: its score over several episodes, and the histories of one of them.

    Attributes:
        score: From `evaluate`. Its label names the case in tables, legends and the CSV.
        time, rewards: (steps,) at the end of each step.
        actions: (steps, actions) as applied. Of jets they are peak velocities, and positive blows.
        histories: (steps,) other quantities by name, such as `cl` and `power`.
        surface_cp: The mean pressure coefficient at each point of the film's first outline, if there is one.
        film: A snapshot whose arrays, but for `cells`, have a leading axis over `frame_times` if they change.
        frame_times: (frames,) on the same clock as `time`.
        diverged_at: The time at which that episode diverged, if it did.
    """

    score: "Score"
    time: np.ndarray
    rewards: np.ndarray
    actions: np.ndarray
    histories: dict[str, np.ndarray] = field(default_factory=dict)
    surface_cp: np.ndarray | None = None
    film: Snapshot | None = None
    frame_times: np.ndarray = field(default_factory=lambda: np.zeros(0))
    diverged_at: float = np.inf

    @property
    def label(self) -> str:
        return self.score.label


@dataclass(frozen=True, eq=False)
class ControlReport:
    """A controller beside its baselines, from the same starts. All text is shown as typed, never interpreted.

    Attributes:
        title: The name of the airfoil or the problem.
        method: How the feedback was learnt, such as "operator" or "ppo".
        notes: Remarks shown under the headline.
        settings: Label and value of each setting to list. `Flow` heads the page too.
        learning_curve: (episodes,) return of each learning episode; NaN where it diverged.
        uncontrolled, constant, controlled: No action, the best constant action, and the feedback.
        constant_action: (actions,) that best constant action.
        action_limit: The size of a full action, to which arrows and the bands of the actions' plot are scaled.
        has_jets: Whether the actions are jets on a body in a free stream.
        periodic: The best periodic forcing, if there is one.
        forcing: Its waveform.
        stored: The role of the case that won.
        checks: The gain under other conditions, by name. One named `blind` is the feedback with frozen sensors.
        episodes: How many the search took.

    Raises:
        ValueError: If the arrays' shapes do not fit together.
    """

    title: str
    method: str
    notes: tuple[str, ...]
    settings: dict[str, str]
    learning_curve: np.ndarray
    uncontrolled: Case
    constant: Case
    controlled: Case
    constant_action: np.ndarray
    action_limit: float = 1.0
    has_jets: bool = False
    periodic: Case | None = None
    forcing: "Waveform | None" = None
    stored: str = "controlled"
    checks: "dict[str, Check]" = field(default_factory=dict)
    episodes: float | None = None

    def __post_init__(self) -> None:
        for role, case in self.cases.items():
            steps = len(case.time)
            for name, history in [("rewards", case.rewards), *case.histories.items()]:
                _require_shape(f"{role}.{name}", history, (steps,))
            _require_shape(f"{role}.actions", case.actions, (steps, len(self.constant_action)))
            if case.film is not None:
                for name, values in case.film.fields.items():
                    _require_shape(f"{role}.{name}", values, (len(case.frame_times), np.shape(case.film.points)[-1]))

    @property
    def cases(self) -> dict[str, Case]:
        """The cases by role, in the order that the page and the CSV list them."""
        periodic = {"periodic": self.periodic} if self.periodic else {}
        return {"uncontrolled": self.uncontrolled, "constant": self.constant, **periodic, "controlled": self.controlled}

    @property
    def measure(self) -> str:
        """The name of the figure that the page leads with."""
        return "net_return" if "net_return" in self.controlled.score.values else "return"

    @property
    def layout(self) -> Snapshot:
        """The first frame without control, for the places of bodies, actuators and sensors."""
        film = self.uncontrolled.film
        return Snapshot((), (), {}, ()) if film is None else frames_of(film, 0)

    @property
    def probes(self) -> int:
        """How many places are sensed."""
        return len(np.unique(self.layout.sensors))


def frames_of(film: Snapshot, frames: Any) -> Snapshot:
    """One frame of a film, or several for an array of indices."""

    def pick(values: Any) -> np.ndarray:
        values = np.asarray(values)
        return values[frames] if values.ndim > 1 else np.broadcast_to(values, np.shape(frames) + values.shape)

    return film._replace(
        fields={name: pick(values) for name, values in film.fields.items()},
        outlines=tuple(map(pick, film.outlines)),
        **{name: pick(getattr(film, name)) for name in ("points", "actuators", "actuator_directions", "sensors")},
    )


def _require_shape(name: str, values: ArrayLike, shape: tuple[int, ...]) -> None:
    if np.shape(values) != shape:
        raise ValueError(f"{name} has shape {np.shape(values)}; expected {shape}")
