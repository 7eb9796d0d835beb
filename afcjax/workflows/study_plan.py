"""What the DQN study compares: the jet paper's own settings, changed one at a time."""

from typing import Any, NamedTuple

from afcjax.workflows.learners import AGENTS

_VARIANTS = "dqn", "double-dqn", "dueling-dqn"
_NETWORKS = (16, 16), (64, 64), 5 * (128,)


class Arm(NamedTuple):
    """One way to train. Arms that are equal are run once."""

    agent: str
    episodes: int
    targets: str | None
    hidden: tuple[int, ...] | None
    placement: str = "full"
    variables: str = "both"
    length: float = 1.0
    """Of a training episode, against the preset's."""

    @property
    def name(self) -> str:
        layers = self.hidden and f"{len(self.hidden)}x{self.hidden[0]}"
        return "-".join(str(part) for part in (self._asdict() | {"hidden": layers}).values() if part)

    def settings(self, preset: str) -> dict[str, Any]:
        """For `learner`."""
        if self.agent == "ppo":
            return {}
        return {"preset": "jet-paper" if preset == "paper" else None, "targets": self.targets, "hidden": self.hidden}


class Part(NamedTuple):
    title: str
    arms: dict[str, Arm]
    ranking: tuple[str, ...] = ()
    """The arms as the paper ranks them, best first."""


def parts(preset: str, episodes: int) -> dict[str, Part]:
    """The paper's DQN settings learn nothing from the feedback preset's short steps, so there it has the defaults."""
    usual = Arm("dqn", episodes, *(("hard", _NETWORKS[2]) if preset == "paper" else ("soft", _NETWORKS[1])))
    learners = {AGENTS[agent].label: usual._replace(agent=agent) for agent in _VARIANTS}
    durations = {f"{count} episodes": count for count in (max(1, episodes // 2), episodes, 5 * episodes // 3)}
    return {
        "learners": Part(
            "Learners", learners | {"PPO": Arm("ppo", episodes, None, None)}, ("Dueling DQN", "DQN", "Double DQN")
        ),
        "placement": Part(
            "Sensor placement",
            {name.capitalize(): usual._replace(placement=name) for name in ("full", "wake", "foil")},
            ("Full", "Wake", "Foil"),
        ),
        "variables": Part(
            "Sensor variables",
            {name.capitalize(): usual._replace(variables=name) for name in ("both", "velocity", "pressure")},
            ("Both", "Velocity", "Pressure"),
        ),
        "targets": Part(
            "Target updates",
            {
                f"{label}, {targets}": arm._replace(targets=targets)
                for label, arm in learners.items()
                for targets in ("hard", "soft")
            },
        ),
        "episodes": Part(
            "Length of training",
            {label: usual._replace(episodes=count) for label, count in durations.items()},
            tuple(durations)[::-1],
        ),
        "length": Part(
            "Length of an episode",
            {
                label: usual._replace(length=length)
                for label, length in (("Half", 0.5), ("Usual", 1.0), ("Double", 2.0))
            },
        ),
        "network": Part(
            "Network size", {f"{len(hidden)} × {hidden[0]}": usual._replace(hidden=hidden) for hidden in _NETWORKS}
        ),
    }
