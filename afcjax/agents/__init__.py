"""Controllers, rollouts, baselines and learners. They see only the environment protocol."""

from afcjax.agents.controller import Constant, Controller, Memory, Percept
from afcjax.agents.episodes import Episode, rollout
from afcjax.agents.history import History
from afcjax.agents.networks import Policy
from afcjax.agents.normalization import Moments

__all__ = ["Constant", "Controller", "Episode", "History", "Memory", "Moments", "Percept", "Policy", "rollout"]
