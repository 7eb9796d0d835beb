"""How far `coarse` and `standard` are from `fine` as a jet moves along the wall, and the gradient by its place.

    python benchmarks/jets.py [--stride 5] [--points] [sweeps]

The jet moves in steps of 0.01, and `fine` is run at every `stride`-th place. At a stride of 5 it takes half an
hour on one core. Each point is kept, so an interrupted run resumes; empty the folder after changing a solver.
"""

import argparse
import dataclasses
import json
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from common import WORK, hardware, show

from afcjax.envs import Jet, build
from afcjax.workflows.simulating import hold

CHUNK = 100
"""Actions in one compiled run."""
NOSE = 0.1
ALONG = range(0, 95)


class Sweep(NamedTuple):
    """The first jet moves over `places`, in hundredths of the chord. Any others stay."""

    options: dict
    jets: tuple[Jet, ...]
    action: tuple[float, ...]
    chunks: int
    """For how long the action is held. Forces are averaged over the last two thirds in stall, or else the end."""
    places: range = ALONG

    @property
    def is_stalled(self):
        return self.options["alpha"] > 12


ATTACHED = {"alpha": 4.0}
STALLED = {"alpha": 20.0}
OTHER = {"airfoil": "NACA4412", "alpha": 6.0, "reynolds": 600.0}
ONE = (Jet(0.5),)
SWEEPS = {
    "attached-blowing": Sweep(ATTACHED, ONE, (1,), 2),
    "attached-sucking": Sweep(ATTACHED, ONE, (-1,), 2),
    "stalled-blowing": Sweep(STALLED, ONE, (1,), 4),
    "stalled-sucking": Sweep(STALLED, ONE, (-1,), 4),
    "blowing-before-suction": Sweep(ATTACHED, (Jet(0.5), Jet(0.75)), (1, -1), 5, range(31, 70)),
    "other-narrow-blowing": Sweep(OTHER, (Jet(0.5, width=0.03),), (1,), 2),
    "other-narrow-sucking": Sweep(OTHER, (Jet(0.5, width=0.03),), (-1,), 2),
    "other-angled": Sweep(OTHER, (Jet(0.5, angle=45.0),), (1,), 2, range(3, 95)),
    "other-lower": Sweep(OTHER, (Jet(0.5, side="lower", width=0.08),), (0.7,), 2, range(0, 93)),
}
"""The jets' model was fitted to a few attached cases on NACA0012, and to none of the `other` ones."""


@jax.jit
def placed(env, params, place):
    return env.prepare(params.replace(jet_positions=jnp.asarray(params.jet_positions).at[0].set(place)))


@cache
def developed(name, resolution):
    """The uncontrolled flow is the same wherever the jet is, so it is developed once, and not by `prepare`."""
    sweep = SWEEPS[name]
    options = {"actuators": list(sweep.jets), "zero_net_flux": False, "resolution": resolution} | sweep.options
    env, params = build("airfoil", **options)
    env = dataclasses.replace(env, solver=env.solver.deferred()[0], episode_steps=100 * CHUNK)
    prepared = placed(env, params, 0.5)
    state = env.reset(jax.random.key(0), prepared)[1]
    for _ in range(3):
        state = hold(env, prepared, state, jnp.zeros(len(sweep.jets)), CHUNK)[0]
    return env, params, state


def forces(name, resolution, place):
    sweep = SWEEPS[name]
    env, params, state = developed(name, resolution)
    params = placed(env, params, place)
    chunks = []
    for _ in range(sweep.chunks):
        state, info = hold(env, params, state, jnp.array(sweep.action, float), CHUNK)
        chunks.append(jnp.stack([info["cl"], info["cd"]], axis=1))
    history = jnp.concatenate(chunks)
    count = 2 * len(history) // 3 if sweep.is_stalled else CHUNK // 2
    return jnp.average(history[-count:], axis=0, weights=np.hanning(count + 2)[1:-1])


def kept(name, resolution, places):
    """Cl and Cd at each place."""
    path = WORK / "jets" / f"{name}-{resolution}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    known = json.loads(path.read_text()) if path.exists() else {}
    for place in places:
        if str(place) not in known:
            known[str(place)] = forces(name, resolution, place / 100).tolist()
            path.with_suffix(".part").write_text(json.dumps(known))
            path.with_suffix(".part").replace(path)
    return np.array([known[str(place)] for place in places])


def errors(found, fine):
    """The larger of Cl's and Cd's. Lift that is smaller than the drag is measured against the drag."""
    return (np.abs(found - fine) / np.maximum(np.abs(fine), fine[:, 1:])).max(axis=1)


def summary(values, places):
    if not len(values):
        return ""
    return f"{np.median(values):.1%}, {values.max():.1%} at {places[values.argmax()] / 100:.2f}"


def sweeps(names, stride, points):
    rows = []
    for name in names:
        every = SWEEPS[name].places
        places = np.array(every[::stride])
        fine, standard, coarse = (kept(name, resolution, places) for resolution in ("fine", "standard", "coarse"))
        error = errors(standard, fine)
        nose = places < 100 * NOSE
        lift = kept(name, "standard", every)[np.array(every) >= 100 * NOSE, 0]
        rows.append(
            [
                name,
                summary(error[~nose], places[~nose]),
                summary(error[nose], places[nose]),
                f"{(error <= np.where(nose, 0.05, 0.03)).sum()} of {len(places)}",
                f"{np.abs(np.diff(lift, 2)).max() / 2:.4f}",
                summary(errors(coarse, fine), places),
            ]
        )
        if points:
            values = np.column_stack([places / 100, fine, standard, coarse, 100 * error]).round(4).tolist()
            show(name, ["x/c", "fine: Cl", "Cd", "standard: Cl", "Cd", "coarse: Cl", "Cd", "Error, %"], values)
    header = ["Sweep", "`standard`: median, worst", "At the nose", "Within 3%, or 5% at the nose", "Kink", "`coarse`"]
    show("Errors against `fine`. A kink is the largest gap between Cl and the mean of its neighbours.", header, rows)


def gradients(names):
    rows = []
    for name in (name for name in names if not SWEEPS[name].is_stalled):
        developed(name, "standard")
        for place in 47, 60:
            before, after = kept(name, "standard", [place - 1, place + 1])
            slope = jax.jacfwd(lambda place, name=name: forces(name, "standard", place))(place / 100)
            rows.append([name, place / 100, *(f"{value:.4f}" for value in (*slope, *(after - before) / 0.02))])
    header = ["Sweep", "x/c", "Gradient of Cl", "Of Cd", "Central difference of Cl", "Of Cd"]
    show("Slopes by the place, on `standard`", header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweeps", nargs="*", default=list(SWEEPS), help=", ".join(SWEEPS))
    parser.add_argument("--stride", type=int, default=5)
    parser.add_argument("--points", action="store_true", help="print every compared point too")
    options = parser.parse_args()
    print(hardware())
    sweeps(options.sweeps, options.stride, options.points)
    gradients(options.sweeps)
