"""One script on one device, on four in one process, and on two processes joined by jax.distributed."""

import json

import numpy as np
import pytest
from jobs import outputs, started

pytestmark = pytest.mark.slow

SCRIPT = """
import json, sys
import jax, numpy as np, afcjax
from afcjax import workflows

if sys.argv[1:]:
    afcjax.join_hosts(sys.argv[2], int(sys.argv[4]), int(sys.argv[6]))
found = {"devices": jax.device_count()}
sizes = dict(tasks=5, episodes=2, episode_steps=16, settings={"hidden": (4,)})
found["collect"] = workflows.collect("viv", "histories", **sizes)
model = dict(width=8, layers=1, heads=1, context=8, batch=3, updates=4, rounds=2, labels="history")
made = workflows.distill("histories", "operator", **model).provenance
found["distill"] = [made["loss"], made["validation_return"]]
trial = workflows.evaluate("operator", tasks=3, seeds=1, episodes=1, compare=[], out="proof")
found["evaluate"] = trial.comparison.returns["operator"]
try:
    workflows.distill("histories", "proof/comparison.csv", **model)
except ValueError as error:
    found["refusal"] = str(error)
print(json.dumps(found, default=np.ndarray.tolist))
"""


def results(folder, **layout):
    with started(["-c", SCRIPT], folder, **layout) as processes:
        return [json.loads(printed.splitlines()[-1]) for printed in outputs(processes)]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return results(tmp_path_factory.mktemp("alone"))[0]


@pytest.mark.parametrize(("hosts", "devices"), [(1, 4), (2, 1)])
def test_any_layout_gives_a_single_devices_results(alone, hosts, devices, tmp_path):
    found = results(tmp_path, hosts=hosts, devices=devices)
    assert found == hosts * found[:1] and found[0]["devices"] == hosts * devices
    for job in "collect", "distill", "evaluate":
        np.testing.assert_allclose(found[0][job], alone[job], rtol=1e-3)
    assert "comparison.csv already exists" in found[0]["refusal"]
    assert (tmp_path / "proof" / "comparison.png").exists() and not list(tmp_path.rglob(".unfinished*"))
