"""OpenFOAM's dictionaries, through PyFoam."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from PyFoam.Basics.DataStructures import DictProxy
    from PyFoam.Basics.FoamFileGenerator import FoamFileGenerator, makeString
    from PyFoam.RunDictionary.ParsedParameterFile import FoamFileParser


def listed(values: Iterable[Any]) -> str:
    """A vector or a list of words. PyFoam's own form keeps only six digits of a vector."""
    return f"({' '.join(map(str, values))})"


def in_order(content: dict[str, Any]) -> DictProxy:
    """A dictionary that is written in this order. PyFoam sorts a plain one."""
    ordered = DictProxy()
    for name, value in content.items():
        ordered[name] = value
    return ordered


def entries(content: dict[str, Any]) -> str:
    return str(makeString(content))


def write(path: Path, content: Any, kind: str = "dictionary") -> None:
    header = {"version": 2.0, "format": "ascii", "class": kind, "object": path.name}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(FoamFileGenerator(content, header).makeString(firstLevel=True), encoding="utf-8")


def parse(text: str) -> Any:
    return FoamFileParser(text).getData()
