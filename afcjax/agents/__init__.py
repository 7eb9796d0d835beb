"""Controllers, rollouts, baselines and learners. They see only the environment protocol."""

from afcjax.agents.history import History
from afcjax.agents.live import LiveController
from afcjax.agents.logs import CsvLog, TensorBoardLog
from afcjax.agents.networks import Mlp
from afcjax.agents.normalization import Moments
from afcjax.agents.policies import Greedy, Policy
from afcjax.agents.residual import Residual
from afcjax.core.controller import Constant, Controller, Memory, Percept, Periodic
from afcjax.core.episodes import Episode, rollout
from afcjax.core.evaluation import spread_starts

__all__ = [
    "Constant",
    "Controller",
    "CsvLog",
    "Episode",
    "Greedy",
    "History",
    "LiveController",
    "Memory",
    "Mlp",
    "Moments",
    "Percept",
    "Periodic",
    "Policy",
    "Residual",
    "TensorBoardLog",
    "rollout",
    "spread_starts",
]
