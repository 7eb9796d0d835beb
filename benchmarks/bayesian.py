"""Bayesian optimization beside BoTorch's log-EI, from the same first points and on one core each.

    pip install -e . && python benchmarks/bayesian.py

BoTorch is installed as for peers.py. Times are of all ten seeds, with our compilation and without either's import.
"""

import importlib.util
import sys
import time
import warnings

import jax
import numpy as np
from common import hardware, isolated, show, timed
from peers import run_with_peers

from afcjax import shape

SEEDS = 10
# The dimensions, the initial points, and all evaluations.
FUNCTIONS = {"Branin": (2, 5, 30), "Hartmann": (6, 12, 60)}


def problem(name, seed):
    """The function to maximize on the unit cube, its maximum, and a seed's first points."""
    import torch
    from botorch import test_functions
    from scipy.stats import qmc

    torch.set_num_threads(1)
    function = getattr(test_functions, name)(negate=True).double()
    low, high = function.bounds.numpy()
    dimensions, initial, _ = FUNCTIONS[name]
    first = qmc.LatinHypercube(dimensions, rng=seed).random(initial)
    return lambda points: function(torch.tensor(low + (high - low) * points)).numpy(), function.optimal_value, first


def ours(function, points, evaluations, seed):
    bounds = np.zeros(points.shape[1]), np.ones(points.shape[1])
    search = shape.tell(shape.init(jax.random.key(seed), *bounds), points, function(points))
    while len(search.values) < evaluations:
        points = shape.ask(search)
        search = shape.tell(search, points, function(points))
    return search.best[1]


def botorch(function, points, evaluations, seed):
    """As its getting-started page has it, with a fit and ten restarts from 512 samples at each step."""
    import torch
    from botorch.acquisition import LogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from gpytorch.mlls import ExactMarginalLogLikelihood

    warnings.simplefilter("ignore")
    torch.manual_seed(seed)
    bounds, values = torch.tensor([[0.0], [1.0]], dtype=torch.double).expand(2, points.shape[1]), function(points)
    while len(values) < evaluations:
        model = SingleTaskGP(torch.tensor(points), torch.tensor(values)[:, None])
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        found = optimize_acqf(LogExpectedImprovement(model, values.max()), bounds, 1, 10, 512)[0].numpy()
        points, values = np.vstack([points, found]), np.append(values, function(found))
    return values.max()


def race(method, name, seeds=range(SEEDS)):
    problems = [problem(name, seed) for seed in seeds]
    began = time.process_time()
    regrets = [
        top - method(function, first, FUNCTIONS[name][2], seed)
        for seed, (function, top, first) in zip(seeds, problems, strict=True)
    ]
    return np.array(regrets), time.process_time() - began


def proposing():
    import afcjax

    space = shape.around(afcjax.geometry.load("NACA0012"), 1.0)
    search = space.search(jax.random.key(0))
    points = shape.ask(search, 100)
    search = shape.tell(search, points, np.sin(8 * points).sum(axis=1) + np.prod(10 * points[:, :2], axis=1))
    return timed(lambda: shape.ask(search))


if __name__ == "__main__":
    if not importlib.util.find_spec("botorch"):
        sys.exit(run_with_peers())
    print(hardware())
    rows = []
    for name, (dimensions, _, evaluations) in FUNCTIONS.items():
        results = {"afcjax": isolated(1, race, ours, name), "BoTorch": isolated(1, race, botorch, name)}
        for label, (regrets, seconds) in results.items():
            quartiles = "{1:.2g} ({0:.2g} to {2:.2g})".format(*np.percentile(regrets, [25, 50, 75]))
            mean, ratio = f"{regrets.mean():.2g} ± {regrets.std(ddof=1):.2g}", seconds / results["afcjax"][1]
            rows.append(
                [f"{name}-{dimensions}, {evaluations}", label, quartiles, mean, f"{seconds:.1f}", f"{ratio:.1f}×"]
            )
    header = ["Function, evaluations", "", "Median regret (quartiles)", "Mean regret", "CPU-seconds", "Ratio"]
    show(f"{SEEDS} seeds", header, rows)
    seconds = isolated(1, proposing)
    print(f"Proposing a section with 100 known: {seconds[0]:.3f} ± {seconds[1] / 2:.3f} s, after {seconds[2]:.1f} s")
