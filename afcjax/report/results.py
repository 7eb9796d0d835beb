"""What a control run hands to the page and the CSV."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Case:
    """One way of running the jets: scores over several episodes, and the histories of one of them.

    Attributes:
        label: The case's name in tables, legends and the CSV.
        returns: (starts,) the episode return from each start phase; NaN where the flow diverged.
        cl, cd: Mean surface-stress coefficients over those episodes.
        jet_cl, jet_cd: Mean force of the jets' own momentum flux. The net force is surface plus jet.
        time: (steps,) in chords travelled. Every `*_history` has the same shape.
        jets: (steps, n_jets) applied peak velocities; positive blows.
        surface_cp: (rays,) mean pressure coefficient at the wall nodes.
        vorticity: (frames, rings, rays) at the grid nodes, or None.
        frame_times: (frames,) on the same clock as `time`, or None.
        net_returns: (starts,) the returns with the net force in the reward, which the page leads with; or empty.
    """

    label: str
    returns: np.ndarray
    cl: float
    cd: float
    jet_cl: float
    jet_cd: float
    time: np.ndarray
    cl_history: np.ndarray
    cd_history: np.ndarray
    jet_cl_history: np.ndarray
    jet_cd_history: np.ndarray
    reward_history: np.ndarray
    jets: np.ndarray
    surface_cp: np.ndarray
    vorticity: np.ndarray | None = None
    frame_times: np.ndarray | None = None
    net_returns: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def histories(self) -> dict[str, np.ndarray]:
        """The (steps,) histories, by their column names in the CSV."""
        return {
            "cl": self.cl_history,
            "cd": self.cd_history,
            "jet_cl": self.jet_cl_history,
            "jet_cd": self.jet_cd_history,
            "reward": self.reward_history,
        }


@dataclass(frozen=True, eq=False)
class ControlReport:
    """A controller beside its two baselines. All text is shown as typed, never interpreted.

    Attributes:
        title: The airfoil's name.
        method: How the controller was found, such as "operator" or "ppo".
        notes: Remarks shown under the headline.
        settings: Label and value of each setting to list.
        nodes: (rings, rays) complex O-grid nodes in body axes. Ring 0 is the wall, with a unit chord from 0 to 1.
            Rays run counter-clockwise from the trailing edge, with no repeated column.
        alpha: Angle of attack in degrees.
        jet_positions, probe_positions: x/c on the upper surface.
        learning_curve: (episodes,) return of each learning episode; NaN where the flow diverged.
        uncontrolled, constant, controlled: No jets, the best constant action, and the controller.
        constant_action: (n_jets,) that best constant action.
        jet_speed: The peak velocity of a jet at full action.
        lower_jets: The indices of any jets that are on the lower surface instead.
        wake_probes: How many probes stand in the flow instead of on the wall.

    Raises:
        ValueError: If the arrays' shapes do not fit together.
    """

    title: str
    method: str
    notes: tuple[str, ...]
    settings: dict[str, str]
    nodes: np.ndarray
    alpha: float
    jet_positions: np.ndarray
    probe_positions: np.ndarray
    learning_curve: np.ndarray
    uncontrolled: Case
    constant: Case
    controlled: Case
    constant_action: np.ndarray
    jet_speed: float = 1.0
    lower_jets: tuple[int, ...] = ()
    wake_probes: int = 0

    def __post_init__(self) -> None:
        rings, rays = self.nodes.shape
        n_jets = len(self.jet_positions)
        _require_shape("constant_action", self.constant_action, (n_jets,))
        for role, case in self.cases.items():
            steps = len(case.time)
            for name, history in case.histories.items():
                _require_shape(f"{role}.{name}_history", history, (steps,))
            _require_shape(f"{role}.jets", case.jets, (steps, n_jets))
            _require_shape(f"{role}.surface_cp", case.surface_cp, (rays,))
            if case.vorticity is not None:
                if case.frame_times is None:
                    raise ValueError(f"{role}.vorticity needs frame_times")
                _require_shape(f"{role}.vorticity", case.vorticity, (len(case.frame_times), rings, rays))

    @property
    def is_net(self) -> bool:
        """Whether every case has its net returns."""
        return all(len(case.net_returns) for case in self.cases.values())

    @property
    def cases(self) -> dict[str, Case]:
        """The three cases by role, in the order that the page and the CSV list them."""
        return {"uncontrolled": self.uncontrolled, "constant": self.constant, "controlled": self.controlled}


def _require_shape(name: str, values: ArrayLike, shape: tuple[int, ...]) -> None:
    if np.shape(values) != shape:
        raise ValueError(f"{name} has shape {np.shape(values)}; expected {shape}")
