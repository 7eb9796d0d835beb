"""Refusing a name that is not one of the choices."""

from collections.abc import Collection


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {name} {value!r}; choose {', '.join(choices)}")


def require_choices(name: str, values: Collection[str], choices: Collection[str]) -> None:
    for value in values:
        require_choice(name, value, choices)
