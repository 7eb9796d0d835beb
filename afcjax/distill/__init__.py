"""Learning to control in context: `collect` PPO histories, `train` an operator on them, `evaluate` it on a new task."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from afcjax.distill.in_context import Evaluation, evaluate
from afcjax.distill.operator import Operator, load_operator, pretrained
from afcjax.distill.transformer import Architecture

if TYPE_CHECKING:
    from afcjax.distill.histories import Histories, collect, environment_of, load_histories
    from afcjax.distill.training import Config, train

__all__ = [
    "Architecture",
    "Config",
    "Evaluation",
    "Histories",
    "Operator",
    "collect",
    "environment_of",
    "evaluate",
    "load_histories",
    "load_operator",
    "pretrained",
    "train",
]


def __getattr__(name: str) -> Any:
    # Making an operator needs PPO, whose distrax takes two seconds to import. Using one does not.
    if name in __all__:
        return getattr(
            import_module(f"afcjax.distill.{'training' if name in ('Config', 'train') else 'histories'}"), name
        )
    raise AttributeError(f"module 'afcjax.distill' has no attribute {name!r}")
