"""Keeps JAX out of a forked process, such as a worker of `AsyncVectorEnv`.

JAX's threads do not survive a fork, so its next call there would wait for ever. An object that needs JAX is
therefore held by a new interpreter. `multiprocessing` cannot start one, because those workers are daemons.
"""

import os
import pickle
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from operator import methodcaller
from typing import Any, TypeVar

import cloudpickle
import jax
from jax._src.xla_bridge import backends_are_initialized  # Every public way to ask would start them.

Held = TypeVar("Held")

_has_jax_started = False
"""As of the last fork. It is asked beforehand, as asking takes a lock that another thread may hold."""
_is_jax_lost = False


def _before_fork() -> None:
    global _has_jax_started
    _has_jax_started = backends_are_initialized()


def _after_fork() -> None:
    global _is_jax_lost
    _is_jax_lost = _has_jax_started


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)


def create(factory: Callable[[], Held]) -> Held:
    """What the factory makes or, where JAX was lost in a fork, a stand-in with the same methods."""
    return _Remote(factory) if _is_jax_lost else factory()  # type: ignore[return-value]


def usable(held: Held) -> Held:
    """The object itself, or a stand-in for it if it came into this process by a fork."""
    return create(lambda: held) if _is_jax_lost and not isinstance(held, _Remote) else held


def release(held: Any) -> None:
    """End the interpreter behind a stand-in."""
    if isinstance(held, _Remote):
        held.connection.close()
        held.process.wait()


class _Remote:
    def __init__(self, factory: Callable[[], Any]) -> None:
        self.connection, theirs = Pipe()
        # Several workers share one GPU, most of which JAX would otherwise reserve for the first.
        environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve({theirs.fileno()})"]
        with theirs:
            self.process = subprocess.Popen(command, env=environment, pass_fds=[theirs.fileno()])
        self.connection.send({name: value for name, value in jax.config.values.items() if _is_plain(value)})
        self._request(factory)

    def _request(self, function: Callable[..., Any]) -> Any:
        message = cloudpickle.dumps(function)
        try:
            self.connection.send_bytes(message)
            result, error = pickle.loads(self.connection.recv_bytes())
        except (EOFError, OSError):
            raise RuntimeError(f"the environment's process has ended, with status {self.process.wait()}") from None
        if error is not None:
            raise error
        return result

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *arguments: self._request(methodcaller(name, *arguments))

    def __reduce__(self) -> tuple[Any, ...]:
        return create, (partial(pickle.loads, self._request(cloudpickle.dumps)),)


def _is_plain(value: Any) -> bool:
    return type(value) in (bool, int, float, str)


def _serve(descriptor: int) -> None:
    """Take JAX's settings, a factory, and then functions to apply to what it made, until the other end closes."""
    # Ctrl-C reaches the whole process group, and is the owner's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    connection = Connection(descriptor)
    held: list[Any] = []
    with suppress(EOFError, ConnectionError):
        for name, value in connection.recv().items():
            if jax.config.values.get(name, value) != value:
                jax.config.update(name, value)
        while True:
            connection.send_bytes(cloudpickle.dumps(_answer(connection.recv_bytes(), held)))


def _answer(message: bytes, held: list[Any]) -> tuple[Any, Exception | None]:
    try:
        function = pickle.loads(message)
        if held:
            return function(held[0]), None
        held.append(function())
        return None, None
    except Exception as error:
        error.add_note(traceback.format_exc())
        if isinstance(error, TypeError):
            # A class of the main script travels by value, without its registration as a pytree.
            error.add_note("In a forked worker, pytree dataclasses must come from a module, not from the main script.")
        return None, error
