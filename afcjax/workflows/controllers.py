"""Storing any of the library's controllers, and loading it again."""

from pathlib import Path
from typing import Any

import flax.linen as nn
import jax

from afcjax.agents import Constant, Controller, Greedy, Periodic, Policy, Residual
from afcjax.agents.normalization import STORED_FLOOR, as_stored
from afcjax.core.controller import stored_interface
from afcjax.distill import Operator, load_operator, pretrained
from afcjax.distill.operator import SHIPPED
from afcjax.runs import store, take

CONTROLLER_FOLDER = "controller"
_KINDS: dict[str, Any] = {
    "policy": Policy,
    "greedy policy": Greedy,
    "constant action": Constant,
    "periodic forcing": Periodic,
    "residual": Residual,
}


def save_controller(controller: Controller, folder: store.Location, stacked: bool = False) -> None:
    """Store a learner's controller, a baseline, or an operator with its context in a new folder.

    Args:
        stacked: It is a learner's controllers from several seeds, on a leading axis.
    """
    if isinstance(controller, Operator):
        controller.save(folder)
        return
    kind = next((kind for kind, type_ in _KINDS.items() if type(controller) is type_), None)
    if kind is None:
        raise TypeError(f"a {type(controller).__name__} cannot be stored")
    settings = {"stacked": stacked, "interface": controller.interface, **getattr(controller, "settings", {})}
    store.save(folder, kind, settings | STORED_FLOOR, controller)


def operator_at(place: store.Location) -> Operator:
    """The operator in a folder, or the shipped one of this name. A folder with such a name is given as ./name."""
    return pretrained(place) if isinstance(place, str) and place in SHIPPED else load_operator(place)


def _store_in(folder: store.Location) -> store.Location:
    return inner if (inner := Path(folder) / CONTROLLER_FOLDER).is_dir() else folder


def _is_stacked(folder: store.Location) -> bool:
    return bool(store.read_settings(folder, store.kind_of(folder, "controller")).get("stacked"))


def controller_for_seed(run: store.Location, seed: int) -> Controller:
    """The controller that a command's seed stands for: that one of several seeds', or else the run's only one."""
    return load_controller(run, seed if _is_stacked(_store_in(run)) else 0)


def load_controller(folder: store.Location, seed: int = 0, network: nn.Module | None = None) -> Controller:
    """Open a stored controller, or the one in a folder that `afcjax control` or `afcjax train` wrote.

    Args:
        folder: The store, or the run that holds one.
        seed: Which of several seeds' controllers to open, counted from zero.
        network: The Flax module that it was trained with, to use in place of the stored record of its arithmetic.
            It is needed only if the module uses an operation that cannot be stored.

    Returns:
        The controller. Opening it runs no code from the folder.

    Example:
        afcjax.rollout(key, env, params, afcjax.load_controller("NACA4412-control")).total
    """
    folder = _store_in(folder)
    kind = store.kind_of(folder, "controller")
    stacked = _is_stacked(folder)
    if network is not None and "body" not in store.read_settings(folder, kind).get("network", ()):
        raise ValueError(f"network cannot be given for {folder}, whose controller was not trained with one")
    if kind == "operator":
        controller = load_operator(folder)
    else:
        settings, arrays = store.load(folder, kind if kind in _KINDS else "controller")
        if network is not None:
            settings["network"]["module"] = network
        controller = _KINDS[kind].from_stored(jax.device_put(arrays), settings)
        controller = as_stored(controller, settings).replace(interface=stored_interface(settings))
    count = len(jax.tree.leaves(controller)[0]) if stacked else 1
    if not 0 <= seed < count:
        raise ValueError(f"{folder} holds the seeds from 0 to {count - 1}, not {seed}")
    return take(controller, seed) if stacked else controller
