"""What a controller achieves on a flow."""

from typing import Any, NamedTuple

import numpy as np

from afcjax.agents import Episode
from afcjax.envs.body import BodyEnv
from afcjax.runs import take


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
    net_return: float
    """The mean return with the net force, surface stress plus the jets' momentum flux, in the reward."""
    net_cl: float
    net_cd: float


def net_returns(env: BodyEnv, params: Any, episodes: Episode) -> np.ndarray:
    """`env.net_return` of each episode along the leading axis; NaN where one diverged."""
    return np.array([env.net_return(params, take(episodes.info, row)) for row in range(len(episodes.rewards))])


def score(label: str, env: BodyEnv, params: Any, episodes: Episode) -> Score:
    sound = ~np.asarray(episodes.diverged)
    if not sound.any():
        raise ValueError(f"the flow diverged in every episode of the case '{label}'; try a finer resolution")
    returns = np.asarray(episodes.total)[sound]
    spread = float(returns.std(ddof=1)) if len(returns) > 1 else np.nan
    cl, cd, jet_cl, jet_cd = (float(episodes.info[name][sound].mean()) for name in ("cl", "cd", "jet_cl", "jet_cd"))
    net = float(net_returns(env, params, episodes)[sound].mean()), cl + jet_cl, cd + jet_cd
    return Score(label, float(returns.mean()), spread, cl, cd, jet_cl, jet_cd, int((~sound).sum()), *net)
