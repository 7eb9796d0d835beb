"""Control a section from a coordinate file, then draw its flow and write it for ParaView.

python examples/own_airfoil.py my_wing.dat
"""

import sys
from time import strftime

import jax
from matplotlib.figure import Figure

import afcjax
from afcjax import baselines, distill, geometry, report
from afcjax.runs import take

quick = "--quick" in sys.argv
foil, key = geometry.load("NACA4412" if quick or len(sys.argv) < 2 else sys.argv[1]), jax.random.key(0)
env, params = afcjax.make("airfoil", airfoil=foil, resolution="coarse" if quick else "standard")
controllers = {
    "Jets off": baselines.no_control(env, params),
    "Controlled": distill.evaluate(key, distill.pretrained("airfoil"), env, params, episodes=3).controller,
}

figure = Figure(figsize=(9, 3.2), dpi=110, layout="constrained")
for ax, (title, controller) in zip(figure.subplots(1, 2), controllers.items(), strict=True):
    episode = afcjax.rollout(key, env, params, controller, record=lambda state: state)
    fields = env.fields(take(episode.recorded, -1), params)
    report.plot_vorticity(ax, params.mesh.nodes.T, fields.vorticity.T, float(params.alpha), limit=15)
    ax.set_title(caption := f"{title}: mean Cl {episode.info['cl'].mean():.2f}, Cd {episode.info['cd'].mean():.2f}")
    ax.set_axis_off()
    print(caption)
figure.savefig("flow.png", bbox_inches="tight")

moments = ((0.1 * (step + 1), env.fields(take(episode.recorded, step), params)) for step in range(180, 200))
print("Open in ParaView:", report.write_field_series(params.mesh.nodes, moments, strftime("flow-%Y%m%d-%H%M%S")))
