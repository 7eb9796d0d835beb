"""All that a Python value holds, as nested tuples that can be compared: numbers, arrays, functions and objects."""

import copy
import dataclasses
import functools
import hashlib
import inspect
import sys
import sysconfig
import weakref
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any, Generic, TypeVar

import jax
import numpy as np

LARGE_BYTES = 65_536
"""A larger NumPy array is read only once, and so is made read-only."""
_SCALARS = bool, int, float, complex, str, bytes, type(None)
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))

Value = TypeVar("Value")


class ByIdentity(Generic[Value]):
    """A value for each of some objects, kept as long as the object lives. They need not be hashable."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref, Value]] = {}

    def get(self, owner: Any) -> Value | None:
        entry = self._entries.get(id(owner))
        return entry and entry[1]

    def put(self, owner: Any, value: Value) -> Value:
        entries, place = self._entries, id(owner)
        entries[place] = weakref.ref(owner, lambda _: entries.pop(place, None)), value
        return value


_digests = ByIdentity[tuple[Any, ...]]()


def _digest(array: np.ndarray | jax.Array) -> tuple[Any, ...]:
    values = array
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        with jax.ensure_compile_time_eval():
            values = jax.random.key_data(array)
    return str(array.dtype), array.shape, hashlib.sha256(np.asarray(values).tobytes()).hexdigest()


def _array(array: np.ndarray | jax.Array) -> tuple[Any, ...]:
    if isinstance(array, np.ndarray) and array.flags.writeable:
        if array.nbytes <= LARGE_BYTES:
            return _digest(array)
        array.flags.writeable = False
        return _digests.put(array, _digest(array))
    return _digests.get(array) or _digests.put(array, _digest(array))


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[str, ...]:
    nested = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_in(constant))
    return tuple(dict.fromkeys((*code.co_names, *nested)))


def _variables(function: FunctionType) -> list[Any]:
    """What a function reads besides its arguments. An installed library's globals are none of the user's settings."""
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It has no value yet.
            values.append(cell.cell_contents)
    if not function.__code__.co_filename.startswith(_INSTALLED) and not is_ours(function):
        values += [function.__globals__[name] for name in _names_in(function.__code__) if name in function.__globals__]
    return values


def is_ours(definition: type | FunctionType) -> bool:
    return str(definition.__module__).startswith("afcjax.")


def attributes(value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """An object's dataclass fields, and its other attributes."""
    if not dataclasses.is_dataclass(value):
        state = object.__getstate__(value) or {}
        # A class with slots gives a pair.
        return {}, {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else dict(state)  # type: ignore[call-overload]
    fields = dataclasses.fields(value)
    # A user may mark a field as not compared only because an array cannot be hashed.
    compared = [field.name for field in fields if field.compare or not is_ours(type(value))]
    declared = {field.name for field in fields}
    others = {name: item for name, item in getattr(value, "__dict__", {}).items() if name not in declared}
    return {name: getattr(value, name, None) for name in compared}, others


def _is_plain_object(value: Any) -> bool:
    """Whether its attributes are all of its state, unlike those of a logger, a lock or an extension's object."""
    kind = type(value)
    in_python = kind.__new__ is object.__new__ and kind.__module__.partition(".")[0] not in sys.stdlib_module_names
    return in_python or dataclasses.is_dataclass(kind) or kind.__name__ == "Namespace" or kind is SimpleNamespace


class _Same:
    """Equal only for one and the same object, which it keeps alive."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)


class Outliner:
    """Outlines values.

    Args:
        stored: Give plain values that are the same in another process. Otherwise classes, functions and whatever
            cannot be seen into are known by identity.
        special: Gives the outline of a value that needs its own treatment, and otherwise None.
    """

    def __init__(self, stored: bool, special: Callable[["Outliner", Any], Hashable | None]) -> None:
        self.stored = stored
        self.frozen = True
        """Whether nothing met so far can change."""
        self._special = special
        self.path: list[int] = []
        """The identities of the present value and of those that hold it."""

    def __call__(self, value: Any) -> Hashable:
        if type(value) in _SCALARS:
            return self._scalar(value)
        if id(value) in self.path:
            return "cycle", self.path.index(id(value))
        self.path.append(id(value))
        try:
            return self._special(self, value) or self._compound(value)
        finally:
            self.path.pop()

    def _scalar(self, value: Any) -> Hashable:
        if self.stored and not isinstance(value, complex | bytes):
            return "NoneType" if value is None else value
        # As text, 1 differs from 1.0 and NaN equals NaN.
        return repr(value)

    def _compound(self, value: Any) -> Hashable:
        if isinstance(value, jax.core.Tracer):
            return self._opaque(value)
        if isinstance(value, np.generic):
            return self(value.item()) if self.stored else (value.dtype.str, value.tobytes())
        if isinstance(value, jax.Array):
            return _array(value)
        if isinstance(value, tuple):
            items = tuple(map(self, value))
            return items if self.stored else (type(value), *items)
        if isinstance(value, CodeType):
            return value.co_code.hex(), value.co_names, self(value.co_consts)
        if dataclasses.is_dataclass(type(value)):
            return self.instance(value, *attributes(value))
        self.frozen = False
        if isinstance(value, np.ndarray):
            return self(value.tolist()) if value.dtype.hasobject else _array(value)
        if isinstance(value, list):
            return "list", *map(self, value)
        if isinstance(value, set | frozenset):
            return "set", *sorted(map(self, value), key=repr)
        if isinstance(value, Mapping):
            return "mapping", *((self(name), self(item)) for name, item in value.items())
        if isinstance(value, functools.partial):
            return "partial", self(value.func), self(value.args), self(value.keywords)
        if isinstance(value, MethodType):
            return "method", self(value.__func__), self(value.__self__)
        if isinstance(value, FunctionType):
            return self._function(value)
        # Such as a jitted function.
        if callable(value) and inspect.isfunction(wrapped := getattr(value, "__wrapped__", None)):
            return self._opaque(value), self(wrapped)
        return self.instance(value, *attributes(value)) if _is_plain_object(value) else self._opaque(value)

    def instance(self, value: Any, fields: Mapping[str, Any], others: Mapping[str, Any]) -> tuple[Any, ...]:
        """An object with these dataclass fields and other attributes."""
        kind = type(value)
        # A plain subclass of a frozen dataclass can still be given attributes.
        self.frozen &= getattr(vars(kind).get("__dataclass_params__"), "frozen", False)
        named = ((name, self(others[name])) for name in sorted(others))
        return kind.__name__ if self.stored else kind, *map(self, fields.values()), *named

    def _function(self, function: FunctionType) -> Hashable:
        variables = _variables(function)
        if self.stored:
            return function.__name__, self(function.__code__), *map(self, variables)
        # A list or an object that it reads may be a log that grows with each call, so only its identity counts.
        by_value = (*_SCALARS, np.generic, FunctionType)
        return _Same(function), *(self(value) if isinstance(value, by_value) else _Same(value) for value in variables)

    def _opaque(self, value: Any) -> Any:
        if self.stored:
            # An address differs from run to run, and so may a module's path or the module that a class is in.
            text = value.__name__ if inspect.ismodule(value) or inspect.isclass(value) else repr(value)
            return type(value).__name__ if " at 0x" in text else text
        with suppress(TypeError):
            if not isinstance(value, jax.core.Tracer):
                return type(value), hash(value), value
        return _Same(value)


def with_own_arrays(value: Value) -> Value:
    """The value with copies of its writable arrays. JAX takes an array that it has seen before to be unchanged."""
    shared: dict[int, Any] = {}

    def note(outliner: Outliner, part: Any) -> None:
        shared[id(part)] = part
        if isinstance(part, np.ndarray) and part.flags.writeable:
            for holder in outliner.path:
                shared.pop(holder, None)

    Outliner(stored=False, special=note)(value)
    return copy.deepcopy(value, shared)
