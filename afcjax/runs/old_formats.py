"""Opening what earlier formats stored. Format 1 has no checksum, so its settings are checked against their layout."""

from typing import Any

import numpy as np

_ADDED_IN_FORMAT_3 = {"jet_positions": {"jet_sides": 1, "jet_angles": 90}, "probe_positions": {"probe_sides": 1}}
"""Beside each field of a flow's params, the new fields, at the only values that they could have had."""

LEARNER_DEFAULTS = {"ppo": {"discount": 0.97, "gae_lambda": 0.9}}
"""Those of format 1 that have changed since."""

_NUMBER = int, float
_NONE = type(None)
_BOX = {"low": _NUMBER, "high": _NUMBER, "shape": [int]}
_NETWORK = {"hidden": [int], "outputs": int, "activation": ("tanh", "relu"), "dueling": bool, "dropout": _NUMBER}
_POLICY = {"network": _NETWORK, "space": _BOX, "squashed": bool}
_SIZES = {"width": int, "layers": int, "heads": int, "context": int, "changes": int}
_PROBLEM = {"environment": dict, "episode_steps": int}
_SETTINGS: dict[str, dict[str, Any]] = {
    "policy": {"stacked": bool, **_POLICY},
    "greedy policy": {"stacked": bool, "network": _NETWORK},
    "operator": {
        "architecture": {**_SIZES, "head": ("wiring", "plain")},
        "space": _BOX,
        "provenance": dict,
        "prefill": int,
        "rewires": bool,
        "hints": [str],
        "fixed": (_NONE, _POLICY),
        "teacher": (_NONE, _POLICY),
    },
    "set of histories": {**_PROBLEM, "policy": _POLICY, "items": int},
    "problem": {**_PROBLEM, "title": (_NONE, str)},
    "search": {"initial": int, "constraints": int},
}


def _matches(value: Any, layout: Any) -> bool:
    """A layout is a type, a string, a tuple of alternatives, a list of one for every item, or a dictionary of them."""
    if isinstance(layout, tuple):
        return any(_matches(value, alternative) for alternative in layout)
    if isinstance(layout, list):
        return isinstance(value, list) and all(_matches(item, layout[0]) for item in value)
    if isinstance(layout, dict):
        has_the_names = isinstance(value, dict) and value.keys() == layout.keys()
        return has_the_names and all(_matches(value[name], layout[name]) for name in layout)
    return value == layout if isinstance(layout, str) else isinstance(value, layout)


def is_well_formed(kind: str, settings: dict[str, Any]) -> bool:
    """Whether every setting that this kind of store is opened by is there, with its type."""
    layouts = _SETTINGS.get(kind, {})
    if not all(name in settings and _matches(settings[name], layout) for name, layout in layouts.items()):
        return False
    recipe = (settings["provenance"] if kind == "operator" else settings).get("environment", {})
    if not isinstance(recipe, dict):
        return False
    # An environment that is not built in has an empty recipe.
    return "name" not in recipe or (isinstance(recipe["name"], str) and isinstance(recipe.get("settings"), dict))


def with_new_fields(arrays: Any) -> Any:
    """Arrays from before format 3, with the fields that tasks, and an operator's ranges of them, have gained."""
    if not isinstance(arrays, dict):
        return arrays
    migrated = {name: with_new_fields(value) for name, value in arrays.items()}
    if {"alpha", "thickness", "wiring"} <= arrays.keys():
        for beside in arrays.keys() & _ADDED_IN_FORMAT_3.keys():
            migrated |= {
                name: np.full_like(arrays["alpha"], value) for name, value in _ADDED_IN_FORMAT_3[beside].items()
            }
    return migrated
