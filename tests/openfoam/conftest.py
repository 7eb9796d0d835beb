"""A duct of a few dozen cells, which afcjax and OpenFOAM alone can each run in a moment."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import afcjax
from afcjax import openfoam
from afcjax.agents import Constant
from afcjax.solvers.openfoam import cache, pool

PROBES = [(0.3, 0.45, 0.5), (1.6, 0.45, 0.5)]
FILES = {
    "system/controlDict": """startFrom latestTime; stopAt endTime; endTime 0.5; deltaT 0.05;
        writeControl timeStep; writeInterval 10; writeFormat binary; writePrecision 15;""",
    "system/fvSchemes": """ddtSchemes { default backward; } gradSchemes { default Gauss linear; }
        divSchemes { default Gauss linear; } laplacianSchemes { default Gauss linear corrected; }
        interpolationSchemes { default linear; } snGradSchemes { default corrected; }""",
    "system/fvSolution": """PIMPLE { nOuterCorrectors 2; nCorrectors 2; correctPhi no; }
        solvers { "(p|cell).*" { solver PCG; preconditioner DIC; tolerance 1e-12; relTol 0; }
                  "U.*" { solver PBiCGStab; preconditioner DILU; tolerance 1e-12; relTol 0; } }""",
    "constant/transportProperties": "transportModel Newtonian; nu 0.1;",
    "constant/turbulenceProperties": "simulationType laminar;",
    "0/U": """dimensions [0 1 -1 0 0 0 0]; internalField uniform (1 0 0);
        boundaryField { ".*" { type noSlip; } defaultFaces { type empty; } exit { type zeroGradient; }
                        entry { type fixedValue; value uniform (1 0 0); } top { type noSlip; } }""",
    "0/p": """dimensions [0 2 -2 0 0 0 0]; internalField uniform 0;
        boundaryField { ".*" { type zeroGradient; } defaultFaces { type empty; }
                        exit { type fixedValue; value $internalField; } }""",
}
CLASSES = {"U": "volVectorField", "p": "volScalarField", "T": "volScalarField", "pointDisplacement": "pointVectorField"}


@dataclass
class Duct:
    """2 long, 1 high and 1 deep, from `entry` to `exit`, under `top` and over a row of named strips."""

    folder: Path

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        kind = CLASSES.get(path.name, "dictionary")
        path.write_text(f"FoamFile {{ version 2.0; format ascii; class {kind}; object {path.name}; }}\n{text}\n")

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def control(self, text):
        with (self.folder / "system/controlDict").open("a") as file:
            file.write(f"{text}\n")

    def mesh(self, strips):
        """Strip k begins at x = 2 k / len(strips)."""
        stations = np.linspace(0, 2, len(strips) + 1)
        corners = " ".join(f"({x} 0 0) ({x} 1 0) ({x} 1 1) ({x} 0 1)" for x in stations)
        starts = range(0, 4 * len(strips), 4)

        def labels(start, *offsets):
            return f"({' '.join(str(start + offset) for offset in offsets)})"

        cells = f"({max(1, 8 // len(strips))} 6 1) simpleGrading (1 1 1)"
        blocks = " ".join(f"hex {labels(start, 0, 4, 5, 1, 3, 7, 6, 2)} {cells}" for start in starts)
        patches = [
            f"patch entry ({labels(0, 0, 3, 2, 1)})",
            f"patch exit ({labels(starts[-1], 4, 5, 6, 7)})",
            f"wall top ({' '.join(labels(start, 1, 2, 6, 5) for start in starts)})",
            *(f"wall {name} ({labels(start, 0, 4, 7, 3)})" for name, start in zip(strips, starts, strict=True)),
        ]
        self.write("system/blockMeshDict", f"vertices ({corners}); blocks ({blocks}); patches ({' '.join(patches)});")
        self.run("blockMesh")

    def run(self, program="pimpleFoam", *arguments, ranks=1):
        return openfoam.run(program, self.folder, *arguments, ranks=ranks)

    def decompose(self, ranks, *arguments):
        self.write(
            "system/decomposeParDict", f"numberOfSubdomains {ranks}; method simple; coeffs {{ n (1 {ranks} 1); }}"
        )
        self.run("decomposePar", *arguments)

    def make(self, **changes):
        options = {
            "solver": "pimpleFoam",
            "actuators": ["bottom"],
            "probes": PROBES,
            "fields": ["U", "p"],
            "forces": ["top"],
            "reward": lambda readings: readings.force[1],
            "solver_steps": 2,
            "episode_steps": 3,
        }
        before = cache.digest(self.folder)
        made = afcjax.make("openfoam", folder=self.folder, **options | changes)
        assert cache.digest(self.folder) == before
        return made

    def episode(self, action=(0.0,), **changes):
        return afcjax.rollout(jax.random.key(0), *self.make(**changes), Constant(jnp.array(action)))

    def alone(self, end, solver="pimpleFoam"):
        """The force on `top`, and U and p at the probes, after each step of OpenFOAM's own run up to a time."""
        twin = Duct(shutil.copytree(self.folder, self.folder.with_name("alone")))
        places = " ".join("({} {} {})".format(*probe) for probe in PROBES)
        twin.control(f"""endTime {end}; functions {{
            load {{ type forces; libs (forces); patches (top); CofR (0 0 0); rho rhoInf; rhoInf 1; }}
            points {{ type probes; libs (sampling); fields (U p); probeLocations ({places}); }} }}""")
        twin.run(solver)

        def table(name):
            (path,) = twin.folder.glob(f"postProcessing/*/*/{name}")
            return np.loadtxt(path.read_text().replace("(", " ").replace(")", " ").splitlines())[:, 1:]

        results = table("force.dat")[:, :3], np.hstack([table("U"), table("p")])
        shutil.rmtree(twin.folder)
        return results


@pytest.fixture
def duct(installation, tmp_path, quick_compilation):
    case = Duct(tmp_path / "study" / "duct")
    for name, text in FILES.items():
        case.write(name, text)
    case.mesh(["bottom"])
    yield case
    # An MPI rank that waits in the middle of an episode keeps a core busy.
    pool.pool(openfoam.Settings.of(), ranks=2).interrupt()
