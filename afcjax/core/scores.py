"""What a controller achieved, and how sure that is.

One rule holds for an episode that diverged: its figures are NaN, and so is every mean, interval and gain that they
enter. In a choice, a controller with such an episode ranks below all that have none.
"""

import textwrap
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy
from flax import struct
from jaxtyping import Float, UInt
from numpy.typing import ArrayLike

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A mean with its uncertainty. A single sample has NaN for its standard deviation and margin."""

    mean: float
    std: float
    margin: float
    """Half the width of the 95% confidence interval of the mean, by Student's t."""

    @classmethod
    def of(cls, values: ArrayLike, distinct: Any = slice(None)) -> "Estimate":
        """Estimate the mean of values of the shape (starts,), or (controllers, starts).

        Several controllers, such as a learner's seeds, are a sample too. The standard deviation is then theirs, and
        the margins over them and over the starts add in quadrature.

        Args:
            distinct: Picks the starts that are not repeats of others. Only they narrow the interval.
        """
        table = np.atleast_2d(np.asarray(values, float))
        by_start = table.mean(axis=0)
        by_controller = table.mean(axis=1)
        margins = [_margin(sample) for sample in (by_start[distinct], by_controller) if len(sample) > 1]
        sample = by_controller if len(table) > 1 else by_start
        std = sample.std(ddof=1) if len(sample) > 1 else np.nan
        return cls(float(table.mean()), float(std), float(np.linalg.norm(margins)) if margins else np.nan)

    @property
    def interval(self) -> tuple[float, float]:
        """The ends of the 95% confidence interval."""
        return self.mean - self.margin, self.mean + self.margin

    def text(self, digits: int = 4) -> str:
        """The mean and its margin, with so many significant digits in the larger."""
        if not np.isfinite(self.mean):
            return "diverged"
        size = np.fmax(abs(self.mean), self.margin) or 10.0**digits
        decimals = max(0, digits - 1 - int(np.floor(np.log10(size))))
        style = f"z.{decimals}f" if 1e-4 <= size < 1e7 else ".1e"
        return f"{self.mean:{style}}" + (f" ± {self.margin:{style}}" if self.margin > 0 else "")

    def __str__(self) -> str:
        return self.text()


def _margin(sample: np.ndarray) -> float:
    quantile = scipy.special.stdtrit(len(sample) - 1, (1 + CONFIDENCE) / 2)
    return float(quantile * sample.std(ddof=1) / np.sqrt(len(sample)))


class Score(struct.PyTreeNode):
    """One controller's episodes from several starts. Stacked controllers add a leading axis to every array.

    The mean of each of its `values` is an attribute too, as `score.cl` is for a flow past a body.
    """

    values: dict[str, Float[np.ndarray, "*controllers starts"]]
    """Each episode's `return`, and whatever `env.summarize` names."""
    starts: UInt[np.ndarray, "*controllers starts words"]
    """The data of each episode's key."""
    checksums: Float[np.ndarray, "*controllers starts 2"]
    """Of each episode's first state and of its rewards. Episodes that agree in both are repeats."""
    episodes: Any = None
    """Whatever was kept of each episode."""
    label: str = struct.field(pytree_node=False, default="")

    @property
    def returns(self) -> Float[np.ndarray, "*controllers starts"]:
        """NaN where an episode diverged."""
        return self.values["return"]

    @property
    def diverged(self) -> int:
        """How many episodes did."""
        return int(np.isnan(self.returns).sum())

    @property
    def means(self) -> dict[str, float]:
        """The mean of each of `values`."""
        return {name: float(values.mean(dtype=float)) for name, values in self.values.items()}

    @property
    def mean(self) -> float:
        """Of the return."""
        return self.means["return"]

    @property
    def std(self) -> float:
        """The standard deviation of the return over the starts, or over stacked controllers."""
        return self.estimate().std

    mean_return = mean
    spread = std

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the mean return."""
        return self.estimate().interval

    def estimate(self, name: str = "return") -> Estimate:
        """The mean, standard deviation and confidence interval of one of `values`."""
        return Estimate.of(self.values[name], _distinct(self))

    def gain(self, over: "Score", name: str = "return") -> Estimate:
        """How far one of `values` exceeds another score's, start by start.

        Raises:
            ValueError: If the other score has other starts.
        """
        own, other = (score.starts.reshape(-1, *score.starts.shape[-2:])[0] for score in (self, over))
        if not np.array_equal(own, other):
            raise ValueError("a gain needs two scores from the same starts, as one call of evaluate gives")
        return Estimate.of(self.values[name] - over.values[name], _distinct(self, over))

    def __getattr__(self, name: str) -> float:
        if name in vars(self).get("values", ()):
            return self.means[name]
        raise AttributeError(f"this score has no {name!r}")

    def __repr__(self) -> str:
        episodes = " × ".join(map(str, self.returns.shape))
        parts = [f"{self.label!r}: return {self.estimate()} over {episodes} starts", f"{self.diverged} diverged"]
        parts += [f"{name}={mean:.4g}" for name, mean in self.means.items() if name != "return"]
        return textwrap.fill(f"Score({', '.join(parts)})", 80, subsequent_indent="      ")


def _distinct(*scores: Score) -> np.ndarray:
    """One of each group of starts from which all these scores' episodes are repeats."""
    by_start = [np.moveaxis(score.checksums, -2, 0).reshape(score.returns.shape[-1], -1) for score in scores]
    return np.unique(np.hstack(by_start), axis=0, return_index=True)[1]


def merit(returns: Float[np.ndarray, "*controllers starts"]) -> Float[np.ndarray, "*controllers"]:
    """What controllers are ranked by: the mean return, or minus infinity if any episode diverged."""
    means = np.mean(returns, axis=-1)
    return np.where(np.isnan(means), -np.inf, means)


def best(scores: Mapping[str, Score]) -> str:
    """The name of the score that ranks highest. Of equals, the first wins."""
    return max(scores, key=lambda name: float(merit(scores[name].returns.ravel())))
