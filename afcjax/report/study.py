"""The results of the DQN study, and what they show."""

import csv
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy

from afcjax.report.forces import cells
from afcjax.snapshot import Snapshot

SIGNIFICANCE = 0.05


class Trials(NamedTuple):
    """Episodes without exploration. Each field begins with (seeds, start phases); a baseline has one seed."""

    scores: np.ndarray
    cl: np.ndarray
    cd: np.ndarray
    jet: np.ndarray
    vorticity: np.ndarray
    """At the end, on the points of the report's `layout`."""
    curves: np.ndarray | None = None
    """The mean reward a step while learning, as (seeds, episodes)."""
    figures: Mapping[str, np.ndarray] = {}
    """The `values` of the episodes' score."""

    def measures(self) -> dict[str, np.ndarray]:
        """One value a seed. Forces are of the episode's second half, by when the wake has answered."""
        cl, cd = (history[..., history.shape[-1] // 2 :] for history in (self.cl, self.cd))
        each = self.scores, cl.mean(-1), cd.mean(-1), cd.max(-1), cl.std(-1)
        energy = (self.figures.get(name, np.nan * self.scores) for name in _ENERGY)
        return dict(zip(MEASURES, (values.mean(axis=1) for values in (*each, *energy)), strict=True))


_ENERGY = {"momentum_coefficient": 4, "power": 4, "return_net_of_power": 2}
MEASURES = {"Return": 2, "Cl": 3, "Cd": 3, "Peak Cd": 3, "Lift fluctuation": 3} | {
    name.replace("_", " ").capitalize(): decimals for name, decimals in _ENERGY.items()
}
"""With the decimals that they are shown to."""


class StudyPart(NamedTuple):
    title: str
    arms: dict[str, Trials]
    ranking: tuple[str, ...]
    """The arms as the paper ranks them, best first."""

    def verdicts(self) -> list[str]:
        """Whether each step of that ranking holds."""
        return [
            f"{better} above {worse}: {judged(self.arms[better], self.arms[worse])}"
            for better, worse in itertools.pairwise(self.ranking)
        ]


class StudyReport(NamedTuple):
    preset: str
    settings: dict[str, str]
    layout: Snapshot
    """Any moment of the flow, for its points, cells and outlines."""
    action_time: float
    uncontrolled: Trials
    constant: Trials
    parts: list[StudyPart]

    @property
    def baselines(self) -> dict[str, Trials]:
        return {
            "Uncontrolled": self.uncontrolled,
            f"Best constant level, {self.constant.jet.flat[0]:.3g} U": self.constant,
        }

    def rows(self) -> Iterator[tuple[str, str, Trials]]:
        """The part, label and trials of the baselines and of every arm."""
        for title, arms, _ in ("Baselines", self.baselines, ()), *self.parts:
            yield from ((title, label, trials) for label, trials in arms.items())


def judged(claimed: Trials, rival: Trials) -> str:
    """Whether one's return is above the other's, by Welch's test on the seeds."""
    returns = [trials.measures()["Return"].astype(float) for trials in (claimed, rival)]
    lead = returns[0].mean() - returns[1].mean()
    if not np.isfinite(lead):
        return "undecided, since an episode diverged"
    # Seeds that all end on one constant level have no variance, which the test cannot take.
    statistics = [(each.mean(), max(each.std(ddof=1), 1e-6), len(each)) for each in returns]
    p_value = scipy.stats.ttest_ind_from_stats(*statistics[0], *statistics[1], equal_var=False).pvalue
    finding = "within the noise" if p_value >= SIGNIFICANCE else "holds" if lead > 0 else "reversed"
    return f"{finding} ({lead:+z.2f}, p = {p_value:.2f})"


def summary(trials: Trials) -> list[str]:
    """Each measure's mean, and its standard deviation over the seeds."""
    return [
        "diverged"
        if not np.isfinite(trials.scores).all()
        else f"{values.mean():.{digits}f}" + (f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else "")
        for values, digits in zip(trials.measures().values(), MEASURES.values(), strict=True)
    ]


def write_study_table(reports: Sequence[StudyReport], path: str | Path) -> None:
    """Write one row for each arm and seed."""
    with Path(path).open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["preset", "part", "arm", "seed", *(name.lower().replace(" ", "_") for name in MEASURES)])
        for report in reports:
            for title, label, trials in report.rows():
                for seed, row in enumerate(np.transpose(list(trials.measures().values()))):
                    writer.writerow([report.preset, title, label, seed, *cells(row)])
