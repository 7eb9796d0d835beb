"""The case of a section with wall jets, at unit chord, speed and density, in body axes."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Complex

from afcjax.solvers.conformal import Gas
from afcjax.solvers.openfoam import polymesh
from afcjax.solvers.openfoam.coupling import FORCE_COLUMNS, Coupling

_NEARLY_CENTRAL = "Gauss fixedBlended 0.95 linear linearUpwind grad(U)"
_SCHEMES = {
    "ddtSchemes": {"default": "backward"},
    "gradSchemes": {"default": "Gauss linear"},
    "laplacianSchemes": {"default": "Gauss linear corrected"},
    "interpolationSchemes": {"default": "linear"},
    "snGradSchemes": {"default": "corrected"},
}
_PRESSURE = {"solver": "GAMG", "smoother": "DIC", "tolerance": 1e-4, "relTol": 0.2}
_TRANSPORTED = {"solver": "PBiCGStab", "preconditioner": "DILU", "tolerance": 1e-6, "relTol": 0}
_SOLVERS = {"p": _PRESSURE, "pFinal": _PRESSURE | {"relTol": 0}, '"(U|h).*"': _TRANSPORTED}
# With one outer corrector the flux lags a step, which lowers the shedding frequency by 4% on the standard mesh.
_PIMPLE = {"nOuterCorrectors": 2, "nNonOrthogonalCorrectors": 0}
_TEMPERATURE = 300.0
_MOLAR_GAS_CONSTANT = 8314.47


class _Field(NamedTuple):
    dimensions: str
    free_stream: str
    far_field: dict[str, Any]


class _Fluid(NamedTuple):
    solver: str
    scalars: dict[str, _Field]
    files: dict[str, dict[str, Any]]
    """Its dictionaries, by their paths in the case."""
    pressure: float = 0.0
    """Of the free stream."""


def _settings(divergences: dict[str, str], solvers: dict[str, Any], **pimple: Any) -> dict[str, dict[str, Any]]:
    schemes = _SCHEMES | {"divSchemes": {"default": "none", "div(phi,U)": _NEARLY_CENTRAL, **divergences}}
    return {
        "constant/turbulenceProperties": {"simulationType": "laminar"},
        "system/fvSchemes": schemes,
        "system/fvSolution": {"solvers": _SOLVERS | solvers, "PIMPLE": _PIMPLE | pimple},
    }


def _incompressible(reynolds: float, rays: int) -> _Fluid:
    pressure = _Field("[0 2 -2 0 0 0 0]", "uniform 0", {"type": "freestreamPressure", "freestreamValue": "uniform 0"})
    # With only two pressure correctors, the trailing edge's cells are unstable on meshes finer than the standard one.
    files = _settings({"div((nuEff*dev2(T(grad(U)))))": "Gauss linear"}, {}, nCorrectors=2 if rays < 256 else 3)
    files["constant/transportProperties"] = {"transportModel": "Newtonian", "nu": 1 / reynolds}
    return _Fluid("pimpleFoam", {"p": pressure}, files)


def _compressible(reynolds: float, gas: Gas) -> _Fluid:
    pressure = gas.pressure
    temperature = f"uniform {_TEMPERATURE}"
    constant = pressure / _TEMPERATURE
    open_to_waves = {"type": "waveTransmissive", "gamma": gas.gamma, "fieldInf": pressure, "lInf": 30}
    scalars = {
        "p": _Field("[1 -1 -2 0 0 0 0]", f"uniform {pressure!r}", open_to_waves),
        "T": _Field("[0 0 0 1 0 0 0]", temperature, {"type": "inletOutlet", "inletValue": temperature}),
    }
    divergences = dict.fromkeys(["div(phi,h)", "div(phi,K)", "div(((rho*nuEff)*dev2(T(grad(U)))))"], "Gauss linear")
    solvers = dict.fromkeys(["p", "pFinal"], _PRESSURE | {"tolerance": 1e-5, "relTol": 0.05})
    solvers['"rho.*"'] = {"solver": "diagonal"}
    files = _settings(divergences, solvers, consistent=True, nOuterCorrectors=3, nCorrectors=1)
    models = {"type": "hePsiThermo", "mixture": "pureMixture", "transport": "const", "thermo": "hConst"}
    files["constant/thermophysicalProperties"] = {
        "thermoType": models | {"equationOfState": "perfectGas", "specie": "specie", "energy": "sensibleEnthalpy"},
        "mixture": {
            "specie": {"molWeight": _MOLAR_GAS_CONSTANT / constant},
            "thermodynamics": {"Cp": constant * gas.gamma / (gas.gamma - 1), "Hf": 0},
            "transport": {"mu": 1 / reynolds, "Pr": gas.prandtl},
        },
    }
    return _Fluid("rhoPimpleFoam", scalars, files, pressure)


def write_case(
    case: Path,
    points: Complex[np.ndarray, "rays rings+1"],
    blowing: Complex[np.ndarray, "jets rays"],
    field_points: Complex[np.ndarray, " points"],
    alpha: float,
    reynolds: float,
    *gas: float,
    time_step: float,
    steps: int,
    force_limit: float,
    averages_probes: bool = False,
) -> None:
    """Its probes are in the cell beside each wall face, and then at `field_points`.

    They read the pressure against the free stream's, the velocity, and if there are `field_points` the vorticity.

    Args:
        blowing: Each jet's velocity, at a peak of one, on the wall face that follows each ray. The real part is along
            the outward normal, and the imaginary part counter-clockwise.
        gas: The fields of a `Gas`, for rhoPimpleFoam in place of pimpleFoam.
        averages_probes: `field_points` are read as means over an action, like the wall, and not at its end.
    """
    from afcjax.solvers.openfoam.dictionaries import listed, write

    points = points.astype(complex)
    # A face that two jets share belongs to the patch of the one that is faster on it.
    patch = np.where(blowing.any(axis=0), np.abs(blowing).argmax(axis=0), -1)
    jets = {f"jet{jet + 1}": np.flatnonzero(patch == jet) for jet in np.unique(patch[patch >= 0])}
    polymesh.write(case / "constant" / "polyMesh", points, {"airfoil": np.flatnonzero(patch < 0), **jets})

    fluid = (
        _compressible(float(reynolds), Gas(*map(float, gas))) if gas else _incompressible(float(reynolds), len(points))
    )
    stream = "uniform " + listed([np.cos(np.radians(float(alpha))), np.sin(np.radians(float(alpha))), 0])
    velocity = _Field("[0 1 -1 0 0 0 0]", stream, {"type": "freestreamVelocity", "freestreamValue": stream})
    for name, field in {"U": velocity, **fluid.scalars}.items():
        wall = {"type": "fixedValue", "value": "uniform (0 0 0)"} if name == "U" else {"type": "zeroGradient"}
        outer = {"farField": field.far_field | {"value": field.free_stream}, "sides": {"type": "empty"}}
        boundary = dict.fromkeys(["airfoil", *jets], wall) | outer
        content = {"dimensions": field.dimensions, "internalField": field.free_stream, "boundaryField": boundary}
        write(case / "0" / name, content, "volVectorField" if name == "U" else "volScalarField")
    for path, content in fluid.files.items():
        write(case / path, content)
    times = {"startFrom": "latestTime", "endTime": 100, "deltaT": time_step, "writeInterval": steps, "timePrecision": 9}
    write(case / "system" / "controlDict", {"application": fluid.solver, "writeControl": "timeStep", **times})

    edges = np.roll(points[:, 0], -1) - points[:, 0]
    velocities = (blowing * -1j * edges / np.abs(edges))[:, np.concatenate(list(jets.values()))]
    places = np.append(polymesh.cell_centres(points)[:, 0], field_points)
    fields = probed_fields(len(field_points))
    is_sampled = (np.arange(len(places)) >= len(points)) & (not averages_probes)
    columns = np.concatenate([np.zeros(FORCE_COLUMNS, bool), *(is_sampled.repeat(width) for width in fields.values())])
    offsets = np.zeros(len(columns))
    offsets[FORCE_COLUMNS:][: len(places)] = fluid.pressure
    Coupling(
        solver=fluid.solver,
        time_step=time_step,
        steps=steps,
        patches={name: len(rays) for name, rays in jets.items()},
        velocities=np.stack([velocities.real, velocities.imag, np.zeros(velocities.shape)], axis=-1),
        probes=[[place.real, place.imag, 0.5] for place in places.tolist()],
        fields=list(fields),
        forces=["airfoil", *jets],
        force_limit=force_limit,
        offsets=offsets,
        sampled=np.flatnonzero(columns).tolist(),
    ).save(case)


def probed_fields(field_points: int) -> dict[str, int]:
    """With how many numbers each has at a probe."""
    return {"p": 1, "U": 3} | ({"vorticity": 3} if field_points else {})
