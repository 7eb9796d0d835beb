"""What each unit of jet flow buys, as the reward's price on action rises. It writes action-weight.png.

    python examples/action_weight.py [--quick]

Cost efficiency is the gain in mean Cl - 0.5 Cd over the jets' mean flow rate, blown and sucked, in units of U c.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

import afcjax
from afcjax import baselines, ppo

WEIGHTS = np.array([0, 0.05, 0.1, 0.5, 1])
episodes, steps, seeds = (1, 8, 2) if "--quick" in sys.argv else (100, 200, 3)
if "--quick" not in sys.argv:
    afcjax.use_all_cores()
env, params = afcjax.make("airfoil", resolution="coarse", episode_steps=steps)


def outcome(key, weight):
    """The weight is a field of the params, so the whole sweep is one `vmap`."""
    task, (learning_key, scoring_key) = params.replace(action_weight=weight), jax.random.split(key)
    learnt = ppo.train(learning_key, env, task, ppo.Config(episodes=episodes)).controller
    on, off = (afcjax.rollout(scoring_key, env, task, each).info for each in (learnt, baselines.no_control(env, task)))
    gain = jnp.mean(on["cl"] - off["cl"] - 0.5 * (on["cd"] - off["cd"]))
    # A parabolic jet carries two thirds of its peak velocity times its width.
    return gain, jnp.mean(jnp.abs(on["jets"]) @ params.jet_widths) * 2 / 3, on["cl"]


keys = jax.random.split(jax.random.key(0), seeds)
gain, flow, lift = map(np.asarray, jax.jit(jax.vmap(jax.vmap(outcome, (0, None)), (None, 0)))(keys, WEIGHTS))
efficiency = gain / flow

figure = Figure(figsize=(11, 6), dpi=100, layout="constrained")
axes = figure.subplot_mosaic([["gain", "flow", "efficiency"], 3 * ["lift"]])
labels = [f"{weight:g}" for weight in WEIGHTS]
panels = {
    "gain": (gain, "Gain in Cl - 0.5 Cd"),
    "flow": (flow, "Jet flow rate"),
    "efficiency": (efficiency, "Cost efficiency"),
}
for name, (values, title) in panels.items():
    axes[name].bar(labels, values.mean(axis=1), yerr=values.std(axis=1, ddof=1), color=[f"C{n}" for n in range(5)])
    axes[name].set(xlabel="Action weight", title=title)
axes["lift"].plot(0.1 * np.arange(1, steps + 1), lift[:, 0].T, label=labels)
axes["lift"].set(xlabel="Time, t U/c", ylabel="Cl")
axes["lift"].legend(title="Action weight", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
figure.savefig("action-weight.png")
for label, *rows in zip(labels, gain, flow, efficiency, strict=True):
    print(
        f"Weight {label}:",
        "gain {}, flow {}, efficiency {}".format(*(f"{row.mean():.3g} ± {row.std(ddof=1):.1g}" for row in rows)),
    )
