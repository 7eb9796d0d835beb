"""A Python function as data: what it computes now, apart from the numbers that it computes with."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from flax import struct
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Var

from afcjax.core.outline import Outliner
from afcjax.core.reprs import Node


def _numbers_within(value: Any) -> Iterator[Any]:
    """The constants of a jaxpr and of those inside it, which its text leaves out."""
    if isinstance(value, Literal):
        yield np.asarray(value.val)
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _numbers_within(item)
    elif isinstance(value, Jaxpr | ClosedJaxpr):
        yield from getattr(value, "consts", ())
        for equation in value.eqns:
            yield from _numbers_within([*equation.invars, *equation.params.values()])


@dataclass(frozen=True)
class _Operations:
    jaxpr: Jaxpr = field(compare=False, repr=False)
    text: str = field(repr=False)
    numbers: Any = field(repr=False)


class Program(Node):
    """A function of one array, traced. The numbers that it reads are leaves, and its operations are compared.

    `jit` knows a function by its identity, so it compiles each new lambda and misses a changed global. Two programs
    share a compilation exactly when they do the same operations.
    """

    numbers: list[Any]
    operations: _Operations = struct.field(pytree_node=False)

    @classmethod
    def of(cls, function: Callable[[Any], Any], shape: tuple[int, ...]) -> "Program":
        # A new function each time, since JAX keeps the trace of one that it knows.
        closed = jax.make_jaxpr(lambda values: jax.numpy.asarray(function(values)))(np.zeros(shape))
        numbers = dict(zip(closed.jaxpr.constvars, closed.consts, strict=True))

        def as_input(atom: Any) -> Var:
            aval = atom.aval
            if not isinstance(atom, Literal):
                return atom
            variable = Var(aval)
            numbers[variable] = np.asarray(atom.val, aval.dtype)
            return variable

        equations = [equation.replace(invars=list(map(as_input, equation.invars))) for equation in closed.eqns]
        outputs = list(map(as_input, closed.jaxpr.outvars))
        names = closed.jaxpr.debug_info.with_unknown_names()
        jaxpr = Jaxpr([], [*numbers, *closed.jaxpr.invars], outputs, equations, closed.effects, names)
        inner = Outliner(stored=False, special=lambda *_: None)([np.array(part) for part in _numbers_within(jaxpr)])
        return cls(list(numbers.values()), _Operations(jaxpr, str(jaxpr), inner))

    def __call__(self, values: Any) -> Any:
        return jax.core.eval_jaxpr(self.operations.jaxpr, [], *self.numbers, values)[0]
