"""Jobs that release 0.1.0 began, and was stopped in. Each must end as that release's unbroken run did."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from afcjax import workflows

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_compilation")]

SAMPLES = Path(__file__).parents[1] / "stored" / "unfinished-format-1"
SIZES = {"episode_steps": 8, "settings": {"hidden": (2,)}}


def resumed(job, name, source, tmp_path, stage, **options):
    """The job's result, and the first progress that it showed in a stage."""
    shown = []

    def progress(label, done, total):
        if label.startswith(stage) and done:
            shown.append(done)

    out = shutil.copytree(SAMPLES / name, tmp_path / name)
    return job(source, out, progress=progress, **options), shown[0]


def test_collect(tmp_path):
    returns, first = resumed(workflows.collect, "collect", "viv", tmp_path, "Collecting", tasks=18, episodes=2, **SIZES)
    assert first == 16
    np.testing.assert_allclose(returns, np.load(SAMPLES / "histories" / "results" / "returns.npy"), rtol=1e-3)


def test_train(tmp_path):
    options = {"episodes": 4, "seeds": 2, "compare": ["uncontrolled"], **SIZES}
    training, first = resumed(workflows.train, "train", "viv", tmp_path, "Training", **options)
    assert first == 3
    unbroken = [[-8.875105, -8.98004, -8.814173, -9.086948], [-8.891904, -8.640064, -8.651999, -8.977805]]
    np.testing.assert_allclose(training.returns, unbroken, rtol=1e-3)


def test_distill(tmp_path):
    model = {"width": 4, "layers": 1, "heads": 1, "context": 4}
    options = {"batch": 2, "updates": 6, "rounds": 2, "labels": "history", **model}
    operator, first = resumed(workflows.distill, "distill", SAMPLES / "histories", tmp_path, "Distilling", **options)
    assert first == 3
    assert operator.provenance["loss"] == pytest.approx(0.140071, rel=1e-3)
    np.testing.assert_allclose(operator.provenance["validation_returns"], [-8.35876, -8.35856], rtol=1e-3)


def test_a_finished_run_on_an_airfoil_opens_with_what_it_learnt(tmp_path):
    out = shutil.copytree(SAMPLES.with_name("format-1") / "airfoil-training", tmp_path / "run")
    layout = {"airfoil": "NACA2412", "resolution": "coarse", "jet_positions": [0.1, 0.4], "probe_positions": [0.3, 0.7]}
    options = {"episodes": 2, "seeds": 1, "compare": ["uncontrolled"], "episode_steps": 4, "settings": {"hidden": (2,)}}
    training = workflows.train("airfoil", out, **layout, **options)
    np.testing.assert_allclose(training.returns, [[3.5992935, 3.7373238]], rtol=1e-6)
    assert np.isfinite(workflows.replay(out).gain_kept)
