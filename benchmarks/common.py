"""How every benchmark times and prints."""

import argparse
import multiprocessing
import os
import platform
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

import afcjax

# Some timings run in a second process, which needs its share of an accelerator's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
WORK = Path(os.environ.get("AFCJAX_WORK", "benchmark-work"))
"""Where the long benchmarks keep their work, and resume from."""


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in (info.read_text().splitlines() if info.exists() else []) if "model name" in line]
    processor = names[0].split(":")[1].strip() if names else platform.processor()
    versions = f"Python {platform.python_version()}, jax {jax.__version__}"
    return f"{processor}, {os.cpu_count()} cores, device {jax.devices()[0].device_kind}; {versions}"


def mean_and_spread(values, digits=0):
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"


def show(title: str, header: list[str], rows: list[list[object]]) -> None:
    """Print a Markdown table."""
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*map(str, row))
    Console(width=200, markup=False, highlight=False).print(f"\n{title}", table)


def isolated(cores, function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), hold_to, (cores,)) as pool:
        return pool.submit(function, *arguments).result()


def in_parallel(function, items):
    """For work that is not timed. Compiling and running hold no lock."""
    with ThreadPoolExecutor(max(1, os.cpu_count() // 2)) as pool:
        return list(pool.map(function, items))


def hold_to(cores):
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    afcjax.use_all_cores()


def timed(function, repeats=5):
    """The median and the range of the warm times, and how much longer the first call took."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        jax.block_until_ready(function())
        times.append(time.perf_counter() - start)
    return np.array([np.median(times[1:]), np.ptp(times[1:]), max(times[0] - np.median(times[1:]), 0)])


def run_tables(description, tables, usual=None):
    """Print the tables named on the command line, or the usual ones, or all. Each takes the given sections."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="*", default=usual or list(tables))
    parser.add_argument("--sections", nargs="+", default=[])
    options = parser.parse_args()
    afcjax.use_all_cores()
    print(hardware())
    for name in options.tables:
        tables[name](options.sections)
