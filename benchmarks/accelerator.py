"""Speed, accuracy and learning on a GPU or TPU.

    python benchmarks/accelerator.py [episodes] [learners] [agreement] [widths] [teachers]

The first three run by default. `learners` races Rejax if that is installed: see peers.py. Run nothing else on the
device beside the first two.
"""

import importlib.util
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from common import in_parallel, mean_and_spread, run_tables, show, timed
from jax.tree_util import Partial

import afcjax
from afcjax import distill, gradient, ppo
from afcjax.agents import Periodic, learning
from afcjax.distill.in_context import prepare_all
from afcjax.distill.teachers import default_learner, hints_of
from afcjax.envs import build, stack_tasks
from afcjax.envs.families import Pool, Pooled
from afcjax.platforms import as_on
from afcjax.runs import spread, take
from afcjax.workflows import simulate
from afcjax.workflows.recipes import recipes

# A label, the problem, its options, the batches, and whose code runs if not the device's own.
FLOWS = [
    ("airfoil, standard", "airfoil", {}, (1024, 256, 32, 1), None),
    ("airfoil, standard, without the Pallas kernel", "airfoil", {}, (1024,), "accelerator"),
    ("airfoil, coarse", "airfoil", {"resolution": "coarse"}, (1024,), None),
    ("airfoil, fine", "airfoil", {"resolution": "fine"}, (64,), None),
    ("cylinder, standard", "cylinder", {}, (1024,), None),
    ("synthetic-jet, standard", "synthetic-jet", {}, (256,), None),
]
AGREEMENT = [
    ("NACA0012", None, {}),
    ("NACA0012", (-1, 0, 1), {}),
    ("NACA5618", None, {"alpha": 12, "reynolds": 1400, "resolution": "coarse"}),
    ("NACA2410", None, {"alpha": 14, "reynolds": 1800}),
    ("cylinder", None, {}),
    ("NACA0012", None, {"alpha": 35, "reynolds": 100, "mach": 0.2}),
]


def rate(work, seconds):
    median, spread_, _ = seconds
    return f"{work / median:,.{0 if work > 100 * median else 1}f} ± {spread_ / median / 2:.1%}"


def _forced(env, item):
    seed, params = item
    key = jax.random.key(seed)
    mean, amplitude = (env.action_space(params).sample(part) / 2 for part in jax.random.split(key))
    return afcjax.rollout(key, env, params, Periodic(mean, amplitude, jnp.array(17.0))).total


def _developed(name, options):
    """One task, developed on the host so that the device need not compile that too."""
    with jax.default_device(jax.devices("cpu")[0]):
        env, params = afcjax.make(name, **options)
    return env, jax.device_get(params)


def episodes(_):
    """Every flow of a batch has its own copy of the grid and its own forcing, as different sections would."""

    def program(case):
        label, name, options, code, count = case
        env, params = _developed(name, options)
        items = np.arange(count), jax.tree.map(lambda leaf: np.repeat(np.asarray(leaf)[None], count, axis=0), params)
        with as_on(code):
            run = jax.jit(jax.vmap(partial(_forced, env))).lower(items).compile()
        return label, env, items, run

    cases = [(label, name, options, code, count) for label, name, options, counts, code in FLOWS for count in counts]
    programs, rows = in_parallel(program, cases), []
    for label, _, items, run in programs:
        on_device = partial(run, jax.device_put(items))
        assert np.isfinite(on_device()).all()
        rows.append([label, len(items[0]), rate(len(items[0]), timed(on_device, 3))])
    label, env, items, _ = programs[0]
    from_host = timed(lambda: spread(Partial(_forced, env), items), 3)
    rows.append([f"{label}, by spread from the host's memory", len(items[0]), rate(len(items[0]), from_host)])
    show("Whole episodes: the median of three ± half their range", ["Problem", "At once", "A second"], rows)


def learners(_):
    (env, params), config = _developed("viv", {}), ppo.Config(episodes=20, hidden=(32, 32))
    keys, params = jax.random.split(jax.random.key(0), 4096), jax.device_put(params)
    ways = {"afcjax, jax.vmap": jax.vmap(lambda key: ppo.train(key, env, params, config).controller)}
    if importlib.util.find_spec("rejax"):
        from peer_adapters import rejax_learner, rejax_train

        peer = partial(rejax_train, rejax_learner(env, params, config), config)
        ways |= {
            "Rejax, jax.vmap": jax.vmap(peer),
            "Rejax, chunks of 2,048": partial(jax.lax.map, peer, batch_size=2048),
        }
    # One after another, since products that are tuned side by side disturb each other's timing.
    seconds = {way: timed(partial(jax.jit(function), keys), 3) for way, function in ways.items()}
    steps, ours = len(keys) * config.episodes * env.episode_steps, seconds["afcjax, jax.vmap"][0]
    rows = [[way, rate(steps, own), f"{own[0] / ours:.2f}×"] for way, own in seconds.items()]
    show("PPO 32 × 32, 4,096 agents on viv", ["Run by", "Steps a second", "Our lead"], rows)


def agreement(_):
    def forces(case, device):
        with jax.default_device(device):
            found = simulate(case[0], case[1], **case[2])
        return np.array([found.cl, found.cd, found.cl_amplitude])

    def row(case):
        cpu, device = (forces(case, device) for device in (jax.devices("cpu")[0], jax.devices()[0]))
        # A cylinder has no mean lift to compare with.
        differences = np.abs(device - cpu) / np.where(np.abs(cpu) > 0.01, np.abs(cpu), cpu[1])
        name = ", ".join(
            [case[0], *([f"jets {case[1]}"] if case[1] else []), *(f"{k} {v}" for k, v in case[2].items())]
        )
        return [
            name,
            *(f"{value:.4f} ({difference:.3%})" for value, difference in zip(device, differences, strict=True)),
        ]

    show("On the device (against the CPU)", ["Case", "Cl", "Cd", "Lift amplitude"], in_parallel(row, AGREEMENT))


def widths(_):
    """The same number of updates, of one episode and of 32."""
    requests = {"NACA0012, 20°": {}, "NACA4415, 13°, Re 800": {"airfoil": "NACA4415", "alpha": 13.0, "reynolds": 800.0}}
    env, tasks = build("airfoil")[0], stack_tasks([_developed("airfoil", each)[1] for each in requests.values()])

    def score(config, params, key):
        controller = learning.train(key, env, params, config).controller
        return jax.vmap(lambda start: afcjax.rollout(start, env, params, controller).total)(
            jax.random.split(jax.random.key(0), 8)
        )

    def row(config):
        each = jax.vmap(jax.vmap(partial(score, config), (None, 0)), (0, None))
        scores = np.mean(jax.jit(each)(tasks, jax.random.split(jax.random.key(1), 3)), axis=2)
        name = type(config).__module__.rpartition(".")[2]
        return [name, config.episodes, config.episodes_per_update, *(mean_and_spread(own) for own in scores)]

    kinds = (ppo.Config, 100), (gradient.Config, 30)
    configs = [kind(episodes=updates * width).in_updates_of(width) for kind, updates in kinds for width in (1, 32)]
    show(
        "Return without noise, three seeds", ["Learner", "Episodes", "An update", *requests], in_parallel(row, configs)
    )


def teachers(_):
    """One PPO policy for a pool of sections, scored on others beside the teacher of the shipped operator."""
    shipped, env = distill.pretrained("airfoil"), build("airfoil", resolution="coarse")[0]
    tasks = env.sample_tasks(jax.random.key(7), 320, **recipes()["airfoil"].histories["ranges"])
    names, hints = hints_of(env, tasks, 320)
    assert names == shipped.hints
    whole = jax.device_put(Pool(prepare_all(env, tasks), hints))
    held_out, pool = take(whole, slice(64)), take(whole, slice(64, None))

    @jax.jit
    def score(policy):
        def one(task, hints):
            return afcjax.rollout(jax.random.key(0), Pooled(env), take(Pool(task, hints), None), policy).total

        return jnp.nanmean(jax.vmap(one)(*held_out))

    def row(shape):
        updates, width = shape
        config = default_learner(updates * width, width)
        state = learning.start(jax.random.key(0), Pooled(env), pool, config)
        for tenth in range(10):
            stage = config.replace(episodes=config.episodes // 10, learning_rate=1e-3 * (1 - 0.095 * tenth))
            state = learning.train(jax.random.key(0), Pooled(env), pool, stage, state).state
        return [config.episodes, width, f"{score(state.controller):.1f}"]

    rows = in_parallel(row, [(500, 4), (250, 64), (500, 128)])
    rows.append(["The shipped teacher", "", f"{score(shipped.teacher):.1f}"])
    show("Return on 64 other sections, one seed", ["Episodes", "An update", "Return"], rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (episodes, learners, agreement, widths, teachers)}
    run_tables(__doc__, tables, usual=list(tables)[:3])
