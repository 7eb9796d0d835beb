"""What joining hosts does to a process: its GPUs, its signals, its output, and the values that it shares."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from jobs import outputs, started

from afcjax.runs import gpus

pytestmark = pytest.mark.slow

JOIN = """
import json, sys, time
import jax, numpy as np, afcjax
afcjax.join_hosts(sys.argv[2], int(sys.argv[4]), int(sys.argv[6]))
"""
# Every host but the first rounds differently, as another processor would, only by more.
UNLIKE = """
import hashlib
from toys import Tracking
from afcjax import distill, ppo
from afcjax.agents import learning
from afcjax.distill import job
from afcjax.runs import agreed

host, key, env = jax.process_index(), jax.random.key(0), Tracking(episode_steps=8)

def off(function):
    def nudged(leaf):
        return leaf * (1 + 1e-3 * host) if np.issubdtype(leaf.dtype, np.floating) else leaf
    return lambda *arguments, **named: jax.tree.map(nudged, function(*arguments, **named))

def digest(tree):
    return hashlib.sha256(b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree))).hexdigest()

def values(seed):
    random = np.random.default_rng(seed)
    arrays = [random.normal(size=600_000), np.array([-0.0, np.nan]), np.zeros((0, 2)), random.random((2, 3)).T < 0.5]
    return arrays, seed + 2**40, seed / 3, np.complex64(seed + 1j), jax.numpy.arange(3, dtype="bfloat16") + seed

assert digest(agreed(values(host))) == digest(values(0))
assert agreed(jax.random.key(host)) == key

small = ppo.Config(episodes=2, hidden=(4,))
histories = distill.collect(key, env, env.sample_tasks(key, 4), small)
learning.train, job.clone = off(learning.train), off(job.clone)
model = distill.Architecture(width=8, layers=1, heads=1, context=4)
config = distill.Config(model, teacher=(small,), updates=2, rounds=1, trials=2)
operator = distill.train(key, histories, env, config)
found = {"teacher": digest(operator.teacher), "operator": digest(operator), "provenance": operator.provenance}
print(json.dumps(found))
"""


def test_unlike_hosts_end_with_the_very_same_teacher_and_operator(tmp_path):
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])]))
    variables = [{"PYTHONPATH": path, "JAX_NUM_CPU_DEVICES": devices} for devices in "12"]
    with started(["-c", JOIN + UNLIKE], tmp_path, hosts=2, variables=variables) as processes:
        first, second = (json.loads(printed.splitlines()[-1]) for printed in outputs(processes))
    assert first == second


def test_a_joined_host_ends_on_sigterm(tmp_path):
    with started(["-c", JOIN + "print('joined', flush=True); time.sleep(600)"], tmp_path, hosts=2) as processes:
        assert [process.stdout.readline() for process in processes] == 2 * ["joined\n"]
        processes[1].terminate()
        assert processes[1].wait(timeout=30) == -signal.SIGTERM


def test_standard_output_holds_the_json_alone(tmp_path):
    command = "-m afcjax train viv --episodes 2 --seeds 2 --episode-steps 8 --hidden 2 --compare --json --out run"
    with started(command.split(), tmp_path, hosts=2) as processes:
        first, second = outputs(processes)
    assert np.shape(json.loads(first)["returns"]) == (2, 2) and second == ""


def slurm(local_rank, visible, **others):
    names = "SLURM_JOB_ID", "SLURM_STEP_NODELIST", "SLURM_NTASKS", "SLURM_PROCID", "SLURM_LOCALID"
    values = "1", "127.0.0.1", "2", str(local_rank), str(local_rank)
    return dict(zip(names, values, strict=True)) | {"CUDA_VISIBLE_DEVICES": visible, **others}


@pytest.mark.parametrize(
    ("variables", "taken"),
    [
        ([slurm(0, "0,1,2,3"), slurm(1, "0,1,2,3")], ["0,1", "2,3"]),
        ([slurm(0, "0,1"), slurm(1, "2,3")], ["all", "all"]),
        ([slurm(0, "0,1", JAX_LOCAL_DEVICE_IDS="1"), slurm(1, "0,1", JAX_LOCAL_DEVICE_IDS="0")], ["1", "0"]),
    ],
    ids=["shared", "bound by the scheduler", "chosen by the user"],
)
def test_hosts_under_a_scheduler_take_every_gpu(variables, taken, tmp_path):
    script = JOIN + "print(jax.config.values['jax_cuda_visible_devices'])"
    with started(["-c", script], tmp_path, hosts=2, variables=variables) as processes:
        assert [printed.strip() for printed in outputs(processes)] == taken


def test_every_gpu_has_exactly_one_process():
    random = np.random.default_rng(0)
    for _ in range(200):
        count = random.integers(1, 9)
        views = list(random.permutation(np.repeat(["a", "b", "c"], random.integers(1, count + 1, 3))))
        taken = {"a": [], "b": [], "c": []}
        for host, seen in enumerate(views):
            own = gpus.share(views, host, count)
            taken[seen] += range(count) if own == "all" else map(int, own.split(","))
        assert all(numbers == list(range(count)) for numbers in taken.values())


def test_gpus_are_counted_by_the_driver_where_no_variable_lists_them(tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho 'GPU 0: H100 (UUID: GPU-a)'\necho 'GPU 1: H100 (UUID: GPU-b)'\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in "CUDA", "HIP", "ROCR":
        monkeypatch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)
    both, count = gpus.view()
    assert count == 2
    program.unlink()
    assert gpus.view()[0] != both and gpus.view()[1] == 0


SEARCH = """
import cmaes
from afcjax.agents import baselines

ask = cmaes.CMA.ask
cmaes.CMA.ask = lambda search: ask(search) * (1 + 0.1 * jax.process_index())
law = baselines.best_linear(jax.random.key(0), *afcjax.make("viv", episode_steps=8), episodes=512)
print(json.dumps([leaf.tolist() for leaf in jax.tree.leaves(law)]))
"""


def test_unlike_hosts_find_the_very_same_baseline(tmp_path):
    with started(["-c", JOIN + SEARCH], tmp_path, hosts=2) as processes:
        first, second = (json.loads(printed.splitlines()[-1]) for printed in outputs(processes))
    assert first == second
