"""Pinned variables, results that come back in any order, and the device that the search runs on."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jobs import outputs, started
from scipy.spatial.distance import cdist, pdist

from afcjax import shape


def waves(points):
    return np.sin(3 * points[:, 0]) * np.cos(2 * points[:, 1]) - 0.2 * (points**2).sum(axis=1)


@pytest.mark.slow
def test_pinned_variables_change_nothing(key):
    plain = shape.init(key, [-2, -2], [2, 2])
    pinned = shape.init(key, [0.1, -2, *10 * [7], -2], [0.1, 2, *10 * [7], 2])
    for count in 5, 4, 4:
        expected, points = shape.ask(plain, count), shape.ask(pinned, count)
        np.testing.assert_allclose(points[:, [1, -1]], expected, atol=1e-6)
        assert (points[:, 0] == 0.1).all() and (points[:, 2:-1] == 7).all() and pdist(points).min() > 0.01
        plain = shape.tell(plain, expected, waves(expected))
        points[:, 0] = np.float32(0.1)
        pinned = shape.tell(pinned, points, waves(expected))
    np.testing.assert_allclose(shape.predicted_best(pinned)[[1, -1]], shape.predicted_best(plain), atol=1e-6)


def test_points_told_off_a_pinned_value_inform_the_search_without_misleading_it(key):
    earlier = np.random.default_rng(0).random((25, 2))
    search = shape.init(key, [0, 0.2], [1, 0.2], lambda point: 0.9 - point[1])
    search = shape.tell(search, earlier, -((earlier[:, 0] - earlier[:, 1]) ** 2))
    np.testing.assert_allclose(shape.predicted_best(search), [0.2, 0.2], atol=0.02)
    np.testing.assert_array_equal(search.usable, earlier[:, 1] <= 0.9)
    assert shape.ask(search, 2)[:, 1].tolist() == [0.2, 0.2]


def thin_ring(point):
    return 1e-3 - abs(jnp.sum(point**2) - 0.5)


@pytest.mark.parametrize("seed", range(12))
def test_first_points_are_new_whichever_results_came_back(seed):
    rng = np.random.default_rng(seed)
    options = {"constraints": thin_ring} if seed % 3 == 0 else {}
    search = shape.init(jax.random.key(seed), [0, 0], [1, 1], initial=10, **options)
    asked = shape.ask(search, 6)
    back = rng.permutation(6)[: rng.integers(1, 6)]
    search = shape.tell(search, asked[back].round(4), np.where(rng.random(len(back)) < 0.3, np.nan, 1.0))
    assert cdist(shape.ask(search, 4), asked[: back.max() + 1]).min() > 1e-4
    assert cdist(shape.ask(search, 4, pending=np.delete(asked, back, axis=0)), asked).min() > 1e-4


def test_first_points_are_the_same_one_by_one_as_in_a_batch(key):
    search = shape.init(key, [0], [1], initial=8)
    batch = shape.ask(search, 8)
    for expected in batch:
        np.testing.assert_array_equal(shape.ask(search, pending=[]), [expected])
        search = shape.tell(search, expected, 0.0)


def test_pending_points_count_as_the_start_of_the_batch(key):
    search = shape.init(key, [-2, -2], [2, 2])
    search = shape.tell(search, shape.ask(search, 6), waves(shape.ask(search, 6)))
    batch = shape.ask(search, 3)
    np.testing.assert_allclose(shape.ask(search, pending=batch[:2]), batch[2:], atol=1e-4)


ON_HOSTS = """
import contextlib, json, sys
import jax, jax.numpy as jnp, numpy as np
from jax.tree_util import Partial
import afcjax
from afcjax import shape
from afcjax.shape import acquisition, surrogate

afcjax.join_hosts(sys.argv[2], int(sys.argv[4]), int(sys.argv[6]))
own, other = jax.local_devices()
places = set()


def watched(function):
    def call(*arguments):
        result = function(*arguments)
        places.update((leaf.devices() == {own}, str(leaf.dtype)) for leaf in jax.tree.leaves(result))
        return result

    return call


for module, name in (acquisition, "scores"), (acquisition, "feasible"), (surrogate, "conditioned"):
    setattr(module, name, watched(getattr(module, name)))
key, radius, floor = jax.device_put((jax.random.key(0), jnp.ones(()), -jnp.ones(1)), other)
constraints = Partial(lambda radius, point: jnp.append(radius - point @ point, point[0] - floor), radius)
with jax.default_device(other), jax.set_mesh(jax.sharding.Mesh([other], ("rows",))):
    search = shape.init(key, [-2, -2], [2, 2], constraints)
    points = shape.ask(search, 6)
    search = shape.tell(search, points, jax.device_put(points[:, 0], other))
    asked = shape.ask(search)
    shape.predict(search, shape.predicted_best(search))
    assert jnp.zeros(1).devices() == {other} and jnp.zeros(1).dtype == jnp.float32
assert places == {(True, "float64"), (True, "bool")}, places
print(json.dumps(asked.tolist()))
"""


@pytest.mark.slow
def test_each_host_searches_on_its_own_cpu_whatever_device_is_the_default_or_holds_the_inputs(tmp_path):
    with started(["-c", ON_HOSTS], tmp_path, hosts=2, devices=2) as processes:
        first, second = (printed.splitlines()[-1] for printed in outputs(processes))
    assert first == second and first.startswith("[[")


def test_a_missing_cpu_backend_is_named(key, monkeypatch):
    def no_cpu(backend):
        raise RuntimeError(f"Unknown backend {backend}")

    monkeypatch.setattr(jax, "local_devices", no_cpu)
    with pytest.raises(RuntimeError, match="add cpu to JAX_PLATFORMS"):
        shape.init(key, [0], [1])
