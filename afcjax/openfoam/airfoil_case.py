"""The pimpleFoam case of a section with wall jets, at unit chord, speed and density, in body axes."""

from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Complex, Float

from afcjax.openfoam import polymesh
from afcjax.openfoam.coupling import Coupling

_SCHEMES = {
    "ddtSchemes": {"default": "backward"},
    "gradSchemes": {"default": "Gauss linear"},
    "divSchemes": {
        "default": "none",
        "div(phi,U)": "Gauss fixedBlended 0.95 linear linearUpwind grad(U)",
        "div((nuEff*dev2(T(grad(U)))))": "Gauss linear",
    },
    "laplacianSchemes": {"default": "Gauss linear corrected"},
    "interpolationSchemes": {"default": "linear"},
    "snGradSchemes": {"default": "corrected"},
}
_PRESSURE = {"solver": "GAMG", "smoother": "DIC", "tolerance": 1e-4, "relTol": 0.2}
_VELOCITY = {"solver": "PBiCGStab", "preconditioner": "DILU", "tolerance": 1e-6, "relTol": 0}
_SOLUTION = {
    "solvers": {"p": _PRESSURE, "pFinal": _PRESSURE | {"relTol": 0}, "U": _VELOCITY, "UFinal": _VELOCITY},
    # With one outer corrector the flux lags a step, which lowers the shedding frequency by 4% on the standard mesh.
    "PIMPLE": {"nOuterCorrectors": 2, "nCorrectors": 2, "nNonOrthogonalCorrectors": 0},
}


def write_case(
    case: Path,
    points: Complex[np.ndarray, "rays rings+1"],
    outflows: Float[np.ndarray, "jets rays"],
    alpha: float,
    reynolds: float,
    time_step: float,
    steps: int,
    force_limit: float,
) -> None:
    """Its probes are the pressure at every wall face, which is that of the cell beside it.

    Args:
        outflows: The flow rate of each jet, at a peak velocity of one, through the wall face that follows each ray.
    """
    from afcjax.openfoam.dictionaries import listed, write

    points, outflows = points.astype(complex), outflows.astype(float)
    # A face that two jets share belongs to the patch of the one that blows more through it.
    patch = np.where(outflows.any(axis=0), outflows.argmax(axis=0), -1)
    jets = {f"jet{jet + 1}": np.flatnonzero(patch == jet) for jet in np.unique(patch[patch >= 0])}
    polymesh.write(case / "constant" / "polyMesh", points, {"airfoil": np.flatnonzero(patch < 0), **jets})

    wind = "uniform " + listed([np.cos(np.radians(float(alpha))), np.sin(np.radians(float(alpha))), 0])
    at_rest: dict[str, Any] = {"type": "fixedValue", "value": "uniform (0 0 0)"}
    for name, kind, dimensions, value, wall, far in (
        ("U", "volVectorField", "[0 1 -1 0 0 0 0]", wind, at_rest, "freestreamVelocity"),
        ("p", "volScalarField", "[0 2 -2 0 0 0 0]", "uniform 0", {"type": "zeroGradient"}, "freestreamPressure"),
    ):
        outer = {"farField": {"type": far, "freestreamValue": value, "value": value}, "sides": {"type": "empty"}}
        boundary = dict.fromkeys(["airfoil", *jets], wall) | outer
        write(case / "0" / name, {"dimensions": dimensions, "internalField": value, "boundaryField": boundary}, kind)
    write(case / "constant" / "transportProperties", {"transportModel": "Newtonian", "nu": 1 / float(reynolds)})
    write(case / "constant" / "turbulenceProperties", {"simulationType": "laminar"})
    write(case / "system" / "fvSchemes", _SCHEMES)
    write(case / "system" / "fvSolution", _SOLUTION)
    times = {"startFrom": "latestTime", "endTime": 100, "deltaT": time_step, "writeInterval": steps, "timePrecision": 9}
    write(case / "system" / "controlDict", {"application": "pimpleFoam", "writeControl": "timeStep", **times})

    edges = np.roll(points[:, 0], -1) - points[:, 0]
    blowing = (outflows * (-1j * edges / abs(edges) ** 2))[:, np.concatenate(list(jets.values()))]
    velocities = np.stack([blowing.real, blowing.imag, np.zeros(blowing.shape)], axis=-1)
    probes = [[z.real, z.imag, 0.5] for z in polymesh.cell_centres(points)[:, 0].tolist()]
    forces = ["airfoil", *jets]
    Coupling(
        "pimpleFoam", time_step, steps, list(jets), velocities, probes, ["p"], forces, force_limit=force_limit
    ).save(case)
