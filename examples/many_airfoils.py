"""The shipped operator on several sampled airfoils at once, under one `vmap`."""

import jax

import afcjax
from afcjax import baselines, distill

key = jax.random.key(1)
env, _ = afcjax.envs.build("airfoil", resolution="coarse")
tasks = jax.vmap(env.prepare)(env.sample_tasks(key, 4, alpha=(16, 22)))
operator = distill.pretrained("airfoil")


@jax.jit
@jax.vmap
def returns(params):
    uncontrolled = afcjax.rollout(key, env, params, baselines.no_control(env, params)).total
    return uncontrolled, distill.evaluate(key, operator, env, params, episodes=2).returns[-1]


for row in zip(100 * tasks.thickness, 100 * tasks.camber, tasks.alpha, *returns(tasks), strict=True):
    print("{:4.1f}% thick, {:4.1f}% camber, {:4.1f}°: return {:5.1f} without control, {:5.1f} with".format(*row))
