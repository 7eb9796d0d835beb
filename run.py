"""Run afcjax from a checkout with nothing but Python 3.11+: it sets up .venv on first use.

python3 run.py control NACA4412     any afcjax command
python3 run.py test                 the quick tests; further arguments go to pytest, as `-m slow` for the rest
python3 run.py lint                 ruff on all code; mypy and the order of imports on the source
"""

import os
import shlex
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PROGRAMS = HOME / ("Scripts" if os.name == "nt" else "bin")
PYTHON = PROGRAMS / ("python.exe" if os.name == "nt" else "python")
CHECKS = {
    "test": ["python -m pytest -n auto --maxprocesses 4 --dist loadfile -m 'not slow'"],
    "lint": ["ruff check", "ruff format --check", "mypy", "lint-imports --no-logo"],
}


def install(extras: str) -> None:
    """Install the checkout, unless this very pyproject.toml is installed already."""
    stamp = HOME / f"installed{extras}"
    wanted = bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()
    if stamp.exists() and stamp.read_bytes() == wanted:
        return
    print(f"Setting up {HOME}; this happens once.", file=sys.stderr)
    venv.create(HOME, with_pip=True)
    if subprocess.call([PYTHON, "-m", "pip", "install", "--quiet", "--editable", f".{extras}"], cwd=ROOT, stdout=2):
        sys.exit("pip could not install afcjax")
    stamp.write_bytes(wanted)


def check(command: str, arguments: list) -> int:
    program, *options = shlex.split(command)
    return abs(subprocess.call([PROGRAMS / program, *options, *arguments], cwd=ROOT))


def main(arguments: list) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 (this script meets whatever Python the user has)
        sys.exit("afcjax needs Python 3.11 or later")
    checks = CHECKS.get(arguments[0]) if arguments else None
    install("[dev]" if checks else "")
    if not checks:
        return subprocess.call([PYTHON, "-m", "afcjax", *arguments])
    return max(check(command, arguments[1:]) for command in checks)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
