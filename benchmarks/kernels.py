"""How many kernels each program launches on an H100, from compiling for one. No GPU is needed.

    pip install "jax[cuda13]>=0.11" && python benchmarks/kernels.py

Without the device, matrix products are not tuned, so a real run may differ by a kernel or two.
"""

import os
import re

os.environ["JAX_PLATFORMS"] = "cpu"

import jax
from common import show
from jax.experimental import topologies

import afcjax
from afcjax import ppo
from afcjax.agents import Constant
from afcjax.envs import build
from afcjax.platforms import as_on

H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  cuda_compute_capability { major: 9 minor: 0 }
  core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
  registers_per_core_limit: 65536 registers_per_block_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
  l2_cache_size: 52428800 memory_bandwidth: 3352320000000 device_memory_size: 85000000000
}
"""
# A label, the problem, its options, and whose code is compiled.
FLOWS = [
    ("airfoil", "airfoil", {}, "hopper"),
    ("airfoil, without the Pallas kernel", "airfoil", {}, "accelerator"),
    ("airfoil, fine", "airfoil", {"resolution": "fine"}, "hopper"),
    ("cylinder", "cylinder", {}, "hopper"),
    ("synthetic-jet", "synthetic-jet", {}, "hopper"),
    ("viv", "viv", {}, "hopper"),
]


def compiled(function, argument, batch):
    """The optimized program of a function over a batch of such arguments, as text."""
    jax.devices()  # This loads the CUDA plug-in.
    (device,) = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1").devices
    sharding = jax.sharding.SingleDeviceSharding(device)
    rows = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((batch, *leaf.shape), leaf.dtype, sharding=sharding), argument
    )
    return jax.jit(jax.vmap(function)).lower(rows).compile({"xla_gpu_autotune_level": 0}).as_text()


def launches(text):
    """The kernels and copies of one run, and those of one pass of the most often repeated loop."""
    bodies = dict(re.findall(r"^(?:ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", text, re.DOTALL | re.MULTILINE))

    def loops(name, passes):
        yield passes, len(re.findall(r" (?:fusion|custom-call|copy|sort)\(", bodies[name]))
        for body, count in re.findall(r' while\(.*body=%([^ ,]+).*"known_trip_count":\{"n":"(\d+)"', bodies[name]):
            yield from loops(body, passes * int(count))

    found = list(loops(re.search(r"^ENTRY %(\S+)", text, re.MULTILINE)[1], 1))
    return sum(passes * kernels for passes, kernels in found), max(found)[1]


def row(label, function, argument, batch):
    text = compiled(function, argument, batch)
    whole, step = launches(text)
    return [label, batch, step, f"{whole:,}", text.count(" conditional(")]


def main():
    rows, key = [], jax.random.key(0)
    for label, name, options, code in FLOWS:
        env, params = build(name, **options)
        controller = Constant(env.action_space(params).sample(key))

        def episode(params, env=env, controller=controller):
            return afcjax.rollout(key, env, params, controller).total

        prepared = jax.eval_shape(env.prepare, params)
        with as_on(code):
            rows += [row(label, episode, prepared, batch) for batch in (1, 256)]
    env, params = afcjax.make("viv")
    config = ppo.Config(episodes=1)
    rows.append(row("PPO on viv, with its update", lambda key: ppo.train(key, env, params, config).state, key, 4096))
    show(f"For an H100, on jax {jax.__version__}", ["Program", "Batch", "A step", "An episode", "Conditionals"], rows)


if __name__ == "__main__":
    main()
