"""Storing any of the library's controllers, and loading it again."""

import dataclasses
from pathlib import Path

import jax
import jax.numpy as jnp

from afcjax.agents import Constant, Controller, Policy
from afcjax.distill import Operator, load_operator
from afcjax.envs import Box
from afcjax.runs import store

CONTROLLER_FOLDER = "controller"


def save_controller(controller: Controller, folder: store.Location) -> None:
    """Store a policy, an operator with its context, or a constant action in a new folder."""
    if isinstance(controller, Operator):
        controller.save(folder)
    elif isinstance(controller, Policy):
        settings = {"hidden": controller.hidden, "space": dataclasses.asdict(controller.space)}
        store.save(folder, "policy", settings, controller)
    elif isinstance(controller, Constant):
        store.save(folder, "constant action", {}, controller)
    else:
        raise TypeError(f"a {type(controller).__name__} cannot be stored")


def load_controller(folder: store.Location) -> Controller:
    """Open a stored controller, or the one in a folder that `afcjax control` wrote.

    Example:
        afcjax.rollout(key, env, params, afcjax.load_controller("NACA4412-control")).total
    """
    if (inner := Path(folder) / CONTROLLER_FOLDER).is_dir():
        folder = inner
    kind = store.kind_of(folder, "controller")
    if kind == "operator":
        return load_operator(folder)
    settings, arrays = store.load(folder, kind if kind == "constant action" else "policy")
    arrays = jax.tree.map(jnp.asarray, arrays)
    if kind == "constant action":
        return Constant(**arrays)
    return Policy.from_arrays(arrays, tuple(settings["hidden"]), Box.from_plain(settings["space"]))
