"""How long an action lasts, and how the actuators follow it."""

import math
import numbers
from dataclasses import dataclass
from typing import Any, final

import numpy as np

_SHORTEST, _LONGEST = 0.01, 50.0
_MOST_REFINEMENT = 20
"""How many more intervals an action may be given, so that a ramp ends where one of them does."""


@final
@dataclass(frozen=True)
class Response:
    """An action spans `intervals` of the solver, in each of which the actuators move linearly.

    They reach the action over a `ramp`, or approach it with a first-order `lag`; with neither they jump. Both are in
    intervals.
    """

    intervals: int = 1
    ramp: float = 0.0
    lag: float = 0.0

    @classmethod
    def of(cls, action_time: float, longest_interval: float, ramp: float | None, lag: float | None) -> "Response":
        """The fewest intervals that follow a ramp or a lag. Times are the solver's; by default it ramps throughout."""
        require_time("action_time", action_time, _LONGEST)
        if lag is not None:
            if ramp is not None:
                raise ValueError("the jets follow a ramp or a lag, so give only one of them")
            require_time("lag", lag, _LONGEST)
            intervals = intervals_in(action_time, min(longest_interval, lag / 3))
            return cls(intervals, lag=lag * intervals / action_time)
        ramp = action_time if ramp is None else ramp
        require_time("ramp", ramp, action_time)
        counts = intervals_in(action_time, min(longest_interval, ramp)) + np.arange(_MOST_REFINEMENT)
        lengths = counts * ramp / action_time
        errors = np.abs(lengths.round() / lengths - 1)
        best = np.maximum(errors, 0.02).argmin()
        return cls(int(counts[best]), ramp=float(lengths[best].round(6)))

    @property
    def shares(self) -> np.ndarray:
        """How far the actuators have gone toward the action, at the start of each interval and the end of the last."""
        elapsed = np.arange(self.intervals + 1.0)
        if self.lag:
            return -np.expm1(-elapsed / self.lag)
        return np.minimum(elapsed / self.ramp, 1) if self.ramp else np.ones_like(elapsed)

    def in_words(self, interval: float) -> str:
        if self.lag:
            return f"followed with a lag of {self.lag * interval:.3g}"
        return f"reached in {self.ramp * interval:.3g}" if self.ramp else "held"


def intervals_in(time: float, longest: float) -> int:
    return math.ceil(time / longest - 1e-6)


def require_time(name: str, value: Any, longest: float = _LONGEST) -> None:
    if not isinstance(value, numbers.Real) or not _SHORTEST <= float(value) <= longest * (1 + 1e-6):
        raise ValueError(f"{name} must lie between {_SHORTEST:g} and {longest:g}")
