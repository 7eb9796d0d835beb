"""Finding OpenFOAM, and running its programs without a shell."""

import functools
import importlib.util
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

SETTING = "AFCJAX_OPENFOAM"
_HOW_TO_INSTALL = (
    "install it with `micromamba create -p DIR -c conda-forge openfoam=2412` and set "
    f"{SETTING} to DIR, or source the etc/bashrc of an installation from openfoam.com"
)

_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(1 << 30), "MALLOC_MMAP_THRESHOLD_": str(1 << 25)}
"""Else glibc gives each time step's scratch fields back to the system, and has to fetch them again."""


@dataclass(frozen=True)
class Installation:
    project: Path
    """What OpenFOAM calls WM_PROJECT_DIR."""
    search_path: str

    @property
    def tutorials(self) -> Path:
        return self.project / "tutorials"

    def program(self, name: str) -> str:
        if not (found := shutil.which(name, path=self.search_path)):
            raise ValueError(f"the OpenFOAM in {self.project} has no program {name!r}")
        return str(Path(found).absolute())

    def command(self, name: str, ranks: int = 1) -> list[str]:
        if ranks == 1:
            return [self.program(name)]
        # conda-forge's programs look for their MPI layer under another name, and fall back on a dummy that refuses.
        layers = [f"LD_PRELOAD={path}" for path in self.project.glob("lib/mpich-*/libPstream.so")]
        return [self.program("mpirun"), "-np", str(ranks), "env", *layers, self.program(name), "-parallel"]

    def environment(self, case: Path) -> dict[str, str]:
        switches = (self.project / "etc" / "controlDict").read_text(encoding="utf-8")
        return (
            _KEEP_MEMORY
            | dict(os.environ)
            | {
                "WM_PROJECT_DIR": str(self.project),
                "PATH": self.search_path,
                "PWD": str(case),
                "FOAM_CONTROLDICT": switches + "\nInfoSwitches { allowSpaceInFileName 1; }\n",
            }
        )


def find(location: str | os.PathLike[str] | None = None) -> Installation:
    """The OpenFOAM at a location, or else at AFCJAX_OPENFOAM, or else the one that this environment has set up.

    Raises:
        ValueError: Saying how to install it, if there is none.
    """
    search_path, location = os.environ.get("PATH", os.defpath), location or os.environ.get(SETTING)
    if location:
        project = Path(location).expanduser().absolute()
        search_path = os.pathsep.join([str(project / "bin"), search_path])
    elif on_path := shutil.which("foamDictionary"):
        project = Path(os.environ.get("WM_PROJECT_DIR") or Path(on_path).resolve().parent.parent)
    else:
        raise ValueError(f"OpenFOAM was not found: {_HOW_TO_INSTALL}")
    if not (project / "etc" / "controlDict").is_file() or not shutil.which("foamDictionary", path=search_path):
        raise ValueError(f"{project} holds no OpenFOAM that is ready to run: {_HOW_TO_INSTALL}")
    if not importlib.util.find_spec("PyFoam"):
        raise ValueError(
            "driving OpenFOAM needs PyFoam: install afcjax with its extra, as in pip install '.[openfoam]'"
        )
    return Installation(project, search_path)


@functools.cache
def _cores() -> int:
    import joblib

    return int(joblib.cpu_count())


@dataclass(frozen=True)
class Settings:
    """Which OpenFOAM to run, and within what limits."""

    installation: Installation
    processes: int
    """How many cores the solvers use at once. The rest of a batch waits its turn."""
    timeout: float
    """The seconds that a solver may take to start, or for one time step, before it counts as hung."""

    @classmethod
    def of(
        cls, openfoam: str | os.PathLike[str] | None = None, processes: int | None = None, timeout: float = 120.0
    ) -> "Settings":
        if processes is not None and (not isinstance(processes, int) or processes < 1):
            raise ValueError("processes must be a whole number, 1 or more")
        if not timeout > 0:
            raise ValueError("timeout must be positive")
        return cls(find(openfoam), processes or _cores(), float(timeout))


def log_end(text: str, lines: int = 20) -> str:
    """The end of a program's output, without the stack trace that would hide its error."""
    kept = [line for line in text.partition("[stack trace]")[0].splitlines() if line.strip()]
    return "\n".join(kept[-lines:])


def run(
    program: str,
    case: str | os.PathLike[str],
    *arguments: str,
    ranks: int = 1,
    installation: Installation | None = None,
) -> str:
    """Run one of OpenFOAM's utilities in a case, on so many MPI ranks, to its end, and give what it printed.

    Example:
        openfoam.run("blockMesh", "cavity")

    Raises:
        ValueError: With the end of its output, if it fails.
    """
    installation, case = installation or find(), Path(case).absolute()
    done = subprocess.run(
        [*installation.command(program, ranks), *arguments],
        cwd=case,
        env=installation.environment(case),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise ValueError(f"{program} failed:\n{log_end(done.stderr or done.stdout)}")
    return done.stdout
