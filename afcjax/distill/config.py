"""How an operator is trained."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from afcjax.agents import learning
from afcjax.agents.identity import plain
from afcjax.core.reprs import with_brief_repr
from afcjax.distill.transformer import Architecture
from afcjax.runs.settings import require_count, require_counts, require_within

LABELS = "shared", "final", "history"


@with_brief_repr
@dataclass(frozen=True)
class Config:
    architecture: Architecture = field(default_factory=Architecture)
    labels: Literal["shared", "final", "history"] = "shared"
    """Whose action is right in each state: one teacher's for all tasks, the task's final policy's, or the history's."""
    teacher: tuple[learning.Config, ...] = ()
    """The learners that train the shared teacher, in turn. By default PPO, for as many episodes as were collected."""
    rewiring: float = 0.75
    """The share of sequences whose actuators are permuted and reversed at random."""
    updates: int = 3000
    batch: int = 8
    """Sequences an update."""
    sequence: int | None = None
    """Steps a sequence. By default twice the context, so that it learns what deeper layers see beyond that."""
    learning_rate: float = 6e-3
    weight_decay: float = 0.03
    token_noise: float = 0.0
    """Added to observations and rewards, in units of their spread, for a controller that leans less on one solver."""
    rounds: int = 6
    """After each, the operator is validated."""
    trials: int = 128
    """The most tasks that it then also runs on, to have its own steps labelled. History labels allow none."""
    prefill: int = 0
    """Steps of random action with which it begins on a new task."""
    most_steps: int = 8_000_000
    """Of the histories that are held in memory at once. Larger ones stream from disk."""
    validation_share: float = 0.1
    """Of the tasks: never trained on, and used to choose among the rounds by closed-loop return."""

    @classmethod
    def paper(cls, prefill: int = 0, updates: int = 3000) -> "Config":
        """The operator paper's recipe. For vibrations, it prefills the whole context of 2,000 steps."""
        model = Architecture(width=128, layers=4, heads=4, context=2000, changes=0, head="plain")
        return cls(model, "history", rewiring=0.0, updates=updates, batch=2, sequence=2000, rounds=1, prefill=prefill)

    @property
    def settings(self) -> dict[str, Any]:
        """As plain values."""
        return asdict(replace(self, teacher=())) | {"teacher": [plain(vars(learner)) for learner in self.teacher]}

    def check(self) -> None:
        self.architecture.check()
        require_counts(self, "updates", "batch", "rounds", "most_steps")
        require_counts(self, "trials", "prefill", least=0)
        require_count("sequence", 1 if self.sequence is None else self.sequence)
        require_within(self, 0, 1, "learning_rate", "weight_decay", "token_noise", "rewiring")
        require_within(self, 0, 0.5, "validation_share")
        if self.labels not in LABELS:
            raise ValueError(f"labels must be one of {', '.join(LABELS)}")
        if self.teacher and self.labels != "shared":
            raise ValueError("a teacher is trained only for the labels 'shared'")
        if not isinstance(self.teacher, tuple):
            raise ValueError("teacher must be a tuple of learners' settings, such as (ppo.Config(episodes=1000),)")
        if self.rounds > self.updates:
            raise ValueError("rounds must not exceed updates")
