"""Problems as TOML files: the name of a problem and the options of `make`. Reading one runs no code."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from afcjax import geometry

SECTION = "section.dat"
_LARGEST_BYTES = 1_000_000
_PATHS = "openfoam", "folder"
"""Options that would have OpenFOAM run programs or dictionaries of the file's choosing."""


def is_problem_file(name: Any) -> bool:
    return isinstance(name, str | os.PathLike) and Path(name).suffix.lower() == ".toml"


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The arguments of `build`. A coordinate file that it names is found beside it.

    Raises:
        ValueError: Naming the file and its fault.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise ValueError(f"there is no problem file {path}")
    if path.stat().st_size > _LARGEST_BYTES:
        raise ValueError(f"{path} is over 1 MB, which is too large for a problem file")
    try:
        options = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path} must be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}") from None
    if not options:
        raise ValueError(f"{path} is empty")
    name = options.pop("problem", "airfoil")
    if is_problem_file(name) or "name" in options:
        raise ValueError(f'{path} must name its problem as in problem = "airfoil"')
    if refused := options.keys() & _PATHS:
        raise ValueError(f"{path} may not set {min(refused)}, since loading a problem file runs no code")
    section = options.get("airfoil")
    if not isinstance(section, str | None):
        raise ValueError(f"in {path}, airfoil must be a name or a file, in quotes")
    if section is not None:
        beside = path.parent / Path(section).expanduser()
        is_a_file = beside.exists() or Path(section).suffix or len(Path(section).parts) > 1
        options["airfoil"] = geometry.load(beside) if is_a_file else geometry.naca(section)
    return {"name": name, **options}


def write(options: Mapping[str, Any], foil: geometry.Airfoil | None, path: Path) -> None:
    """Write the plain arguments of `build`, and beside them any section."""
    import tomli_w

    table = {"problem": options["name"]}
    if foil is not None:
        geometry.save(foil, path.with_name(SECTION))
        table["airfoil"] = SECTION
    table |= {name: value for name, value in options.items() if name != "name" and value is not None}
    path.write_text(tomli_w.dumps(table), encoding="utf-8")


def missing_function(value: Any) -> str | None:
    """The name of a user's function that a stored option stands for, if there is one."""
    if isinstance(value, Mapping) and "digest" in value:
        return str(value.get("function"))
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list) else ()
    return next(filter(None, map(missing_function, items)), None)
