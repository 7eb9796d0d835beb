"""The one table of problems, which serves `make`, the commands and Gymnasium. Reading it loads no JAX."""

import pkgutil
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from afcjax.choices import require_choice

Builder = Callable[..., tuple[Any, Any]]


class Entry(NamedTuple):
    builder: str | Builder
    """A user's function, or where the package keeps its own."""
    levels: int = 9
    """How many DQN gives a single actuator by default."""
    needs_options: bool = False
    """Whether it states no problem by its name alone."""

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.builder, str)

    @property
    def build(self) -> Builder:
        return pkgutil.resolve_name(self.builder) if isinstance(self.builder, str) else self.builder


PROBLEMS = {
    "airfoil": Entry("afcjax.envs.presets.airfoil:build"),
    "cylinder": Entry("afcjax.envs.presets.cylinder:build"),
    "hydrogym-airfoil": Entry("afcjax.envs.presets.hydrogym_airfoil:build"),
    "synthetic-jet": Entry("afcjax.envs.presets.synthetic_jet:build", levels=21),
    "viv": Entry("afcjax.envs.presets.viv:build"),
    "openfoam": Entry("afcjax.envs.presets.openfoam_case:build", needs_options=True),
}
_listeners: list[Callable[[str], None]] = []


def register(name: str, build: Builder) -> None:
    """Add a problem of your own for `make`, the commands and Gymnasium. Registering a name again replaces it.

    Args:
        name: Letters and digits, in words joined by hyphens or underscores. Gymnasium knows "my-problem" as
            "afcjax/MyProblem-v0".
        build: From keyword options to `(env, params)`, prepared or not.

    Raises:
        ValueError: If the name is malformed or built in.

    Example:
        afcjax.register("my-problem", lambda **options: envs.build("airfoil", reward=my_reward, **options))
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name):
        raise ValueError(f"a problem's name must be words joined by hyphens, such as 'my-problem', not {name!r}")
    for known, entry in PROBLEMS.items():
        if gymnasium_id(known) == gymnasium_id(name) and (entry.is_built_in or known != name):
            raise ValueError(f"there is a problem called {known!r} already; choose another name")
    if not callable(build):
        raise ValueError("build must be a function that gives (env, params)")
    PROBLEMS[name] = Entry(build)
    for listener in _listeners:
        listener(name)


def entry(name: str) -> Entry:
    require_choice("environment", name, PROBLEMS)
    return PROBLEMS[name]


def standalone_names() -> list[str]:
    """The problems that can be run by their name alone."""
    return [name for name, each in PROBLEMS.items() if not each.needs_options]


def gymnasium_id(name: str) -> str:
    return f"afcjax/{re.sub('[-_]', '', name.title())}-v0"


def for_each_problem(listener: Callable[[str], None]) -> None:
    """Call a function with each standalone problem's name, now and whenever one is registered."""
    _listeners.append(listener)
    for name in standalone_names():
        listener(name)
