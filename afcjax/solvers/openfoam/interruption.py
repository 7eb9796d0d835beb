"""Noticing Ctrl-C from a callback.

Python raises KeyboardInterrupt only in the main thread, which cannot while it waits inside JAX for that very callback.
"""

import functools
import os
import signal
import threading
import time

_NOTICE_SECONDS = 1.0
"""A computation that is running calls back sooner than this. An older signal was meant for something else."""
_arrivals: list[float] = []


@functools.cache
def listen() -> None:
    """Take Python's signal wake-up pipe, if this is the main thread and nothing else has it."""
    if threading.current_thread() is not threading.main_thread():
        return
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    if (earlier := signal.set_wakeup_fd(writing)) != -1:
        signal.set_wakeup_fd(earlier)
        return

    def watch() -> None:
        while numbers := os.read(reading, 64):
            if signal.SIGINT in numbers and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
                _arrivals[:] = [time.monotonic()]

    threading.Thread(target=watch, daemon=True).start()


def check() -> None:
    if any(time.monotonic() - arrival < _NOTICE_SECONDS for arrival in _arrivals):
        raise KeyboardInterrupt
