"""What a controller achieves on a flow."""

from typing import NamedTuple

import numpy as np

from afcjax.agents import Episode


class Score(NamedTuple):
    """Means over episodes from several start phases, leaving out any that diverged."""

    label: str
    mean_return: float
    spread: float
    """The standard deviation of the return."""
    cl: float
    cd: float
    jet_cl: float
    jet_cd: float
    diverged: int


def score(label: str, episodes: Episode) -> Score:
    sound = ~np.asarray(episodes.diverged)
    if not sound.any():
        raise ValueError(f"the flow diverged in every episode of the case '{label}'; try a finer resolution")
    returns = np.asarray(episodes.total)[sound]
    spread = float(returns.std(ddof=1)) if len(returns) > 1 else np.nan
    cl, cd, jet_cl, jet_cd = (float(episodes.info[name][sound].mean()) for name in ("cl", "cd", "jet_cl", "jet_cd"))
    return Score(label, float(returns.mean()), spread, cl, cd, jet_cl, jet_cd, int((~sound).sum()))
