"""Learning to control in context: `collect` PPO histories, `train` an operator on them, `evaluate` it on a new task."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from afcjax.distill.in_context import Evaluation, evaluate, prepare_all
from afcjax.distill.operator import Operator, load_operator, pretrained
from afcjax.distill.proof import Comparison, Protocol, compare
from afcjax.distill.transformer import Architecture

if TYPE_CHECKING:
    from afcjax.distill.config import Config
    from afcjax.distill.exporting import compress, write_numpy
    from afcjax.distill.histories import Histories, collect, environment_of, load_histories
    from afcjax.distill.training import train

__all__ = [
    "Architecture",
    "Comparison",
    "Config",
    "Evaluation",
    "Histories",
    "Operator",
    "Protocol",
    "collect",
    "compare",
    "compress",
    "environment_of",
    "evaluate",
    "load_histories",
    "load_operator",
    "prepare_all",
    "pretrained",
    "train",
    "write_numpy",
]


_MODULES = {"Config": "config", "train": "training", "compress": "exporting", "write_numpy": "exporting"}


def __getattr__(name: str) -> Any:
    # Making an operator needs PPO, whose distrax takes two seconds to import. Using one does not.
    if name in __all__:
        return getattr(import_module(f"afcjax.distill.{_MODULES.get(name, 'histories')}"), name)
    raise AttributeError(f"module 'afcjax.distill' has no attribute {name!r}")
