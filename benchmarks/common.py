"""What every benchmark prints."""

import argparse
import os
import platform
from pathlib import Path

import jax
import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

import afcjax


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


def run_tables(description, tables):
    """Print the tables named on the command line, or all of them. Each takes the sections that were given."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--sections", nargs="+", default=[])
    options = parser.parse_args()
    afcjax.use_all_cores()
    print(hardware())
    for name in options.tables:
        tables[name](options.sections)
