"""Design a section for its return under control, owning the loop. `afcjax optimize` adds a check and a page."""

import sys

import jax

import afcjax
from afcjax import distill, geometry, shape

key, operator = jax.random.key(0), distill.pretrained("airfoil")
env = afcjax.envs.build("airfoil", resolution="coarse")[0]
space = shape.around(geometry.load("NACA0012"), freedom=1.0, thickness=(0.12, 0.24), camber=(0.0, 0.09))

search = space.search(key)
for _ in range(4 if "--quick" in sys.argv else 20):
    points = shape.ask(search, 2)
    search = shape.tell(search, points, shape.assess(key, env, space.section, points, operator)["return"])

point, value = search.best
best = space.section(point)
print(f"Controlled return {value:.0f}, at {best.thickness:.1%} thickness and {best.camber:.1%} camber")
geometry.save(best, "joint.dat")
