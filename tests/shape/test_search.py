import logging

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy

from afcjax import geometry, shape
from afcjax.shape import acquisition, assessing

pytestmark = pytest.mark.slow


def bowl(points):
    return -((points - np.array([0.3, -1.2])) ** 2).sum(axis=1)


def searched(search, function, iterations, count=1):
    for _ in range(iterations):
        points = shape.ask(search, count)
        search = shape.tell(search, points, function(points))
    return search


@pytest.fixture(scope="module")
def found(key):
    return searched(shape.init(key, [-2, -2], [2, 2]), bowl, 14)


def test_it_finds_a_maximum_and_leaves_jax_as_it_was(found):
    np.testing.assert_allclose(found.best[0], [0.3, -1.2], atol=0.02)
    np.testing.assert_allclose(shape.predicted_best(found), [0.3, -1.2], atol=0.02)
    mean, spread = shape.predict(found, [[0.0, -1.0], [1.0, 1.0]])
    assert (abs(mean - bowl(np.array([[0.0, -1.0], [1.0, 1.0]]))) < 4 * spread + 1e-3).all()
    assert jnp.zeros(1).dtype == jnp.float32 and found.points.dtype == np.float64


def test_asking_is_pure_and_a_growing_set_does_not_recompile(found, caplog):
    np.testing.assert_array_equal(shape.ask(found), shape.ask(jax.tree.map(np.copy, found)))
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        searched(found, bowl, 4)
    assert "Compiling" not in caplog.text


def test_a_batch_spreads_out(key):
    search = searched(shape.init(key, [-2, -2], [2, 2]), lambda points: np.sin(3 * points).sum(axis=1), 1, 6)
    assert scipy.spatial.distance.pdist(shape.ask(search, 4)).min() > 0.05


def test_repeated_points_failures_and_equal_values_do_not_break_it(key):
    search = shape.tell(shape.init(key, [-2, -2], [2, 2]), np.zeros((8, 2)), np.ones(8))
    assert np.abs(shape.ask(search)).max() > 0.1
    search = shape.tell(search, np.zeros((2, 2)), [1.1, np.inf])
    search = searched(search, lambda points: np.where(points[:, 0] < -0.5, np.nan, 5 + bowl(points)), 18)
    assert search.best[1] > 4.8 and 1 < np.isnan(search.values).sum() < 9


def test_an_overconfident_surrogate_does_not_ask_for_one_point_for_ever():
    def branin(points):
        x, y = 15 * points[:, 0] - 5, 15 * points[:, 1]
        return -(
            (y - 5.1 / (4 * np.pi**2) * x**2 + 5 / np.pi * x - 6) ** 2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10
        )

    # From these points, plain expected improvement stays at -1.94 on the edge of the square.
    first = scipy.stats.qmc.LatinHypercube(2, rng=101).random(5)
    search = shape.tell(shape.init(jax.random.key(101), [0, 0], [1, 1]), first, branin(first))
    assert searched(search, branin, 25).best[1] == pytest.approx(-0.398, abs=0.05)


def test_constraints_hold_and_the_maximum_on_one_is_found(key):
    search = shape.init(key, [-2, -2], [2, 2], lambda point: 1 - jnp.sum(point**2))
    search = searched(shape.tell(search, [0.3, -1.2], 0.0), bowl, 12)
    assert (np.linalg.norm(search.points[1:], axis=1) <= 1).all()
    np.testing.assert_allclose(search.best[0], np.array([0.3, -1.2]) / np.hypot(0.3, 1.2), atol=0.02)


def test_log_improvement_is_exact_with_a_slope_far_into_the_tail():
    def exact(gap):
        return scipy.stats.norm.logpdf(gap) + np.log(
            scipy.integrate.quad(lambda t: t * np.exp(gap * t - t**2 / 2), 0, 60 / max(-gap, 4), epsabs=0)[0]
        )

    gaps = np.array([3.0, 0.0, -0.999, -1.001, -6.0, -19.99, -20.01, -300.0])
    with jax.enable_x64(True):
        values, slopes = jax.jit(jax.vmap(jax.value_and_grad(acquisition.log_improvement)))(gaps)
    np.testing.assert_allclose(np.asarray(values), list(map(exact, gaps)), atol=1e-5)
    np.testing.assert_allclose(
        np.asarray(slopes), [(exact(gap + 1e-4) - exact(gap - 1e-4)) / 2e-4 for gap in gaps], rtol=1e-4
    )


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda key, _: shape.init(key, [0, 1], [1, 0]), "lower at most upper"),
        (lambda key, _: shape.init(key, [0], [np.inf]), "must be finite"),
        (lambda key, _: shape.init(key, [0, 0], [1]), "the same 1 to 100"),
        (lambda key, _: shape.init(key, [0, 0], [1, 1], lambda point: point.sum() - 3), "allow no point"),
        (lambda _, search: shape.tell(search, [[0, 0, 0]], [1]), "2 finite numbers"),
        (lambda _, search: shape.tell(search, [[0, 0], [1, 1]], [1]), "as many values"),
        (lambda _, search: shape.ask(search, 0), "count"),
        (
            lambda key, _: shape.around(geometry.load("NACA0012"), 0.2, thickness=(0.15, 0.2)).search(key),
            "no section with a thickness of 15.0%",
        ),
        (lambda *_: shape.around(geometry.load("NACA0012"), 0.0), "freedom"),
        (lambda *_: shape.around(geometry.load("NACA0012"), bounds=([0], [1])), "must list 12 weights"),
    ],
)
def test_bad_input_is_refused_by_name(call, cause, key, found):
    with pytest.raises(ValueError, match=cause):
        call(key, found)


@pytest.mark.parametrize(
    ("name", "freedom"), [("NACA0012", 0.2), ("NACA0012", 1.0), ("NACA6409", 1.0), ("NACA23021", 2.0)]
)
def test_every_section_asked_for_is_as_thick_as_the_baseline(name, freedom, key):
    foil = geometry.load(name)
    space = shape.around(foil, freedom)
    search = searched(space.search(key), lambda points: [-space.section(point).thickness for point in points], 6, 3)
    assert foil.thickness <= -search.values.max() < foil.thickness + 0.005
    assert ((space.lower <= search.points) & (search.points <= space.upper)).all()


def test_a_section_that_cannot_be_made_is_a_failure_among_good_ones(coarse, key):
    space = shape.around(geometry.load("NACA0012"))
    found = assessing.assess(key, coarse[0], space.section, [-space.baseline, space.baseline])
    assert np.isnan([values[0] for values in found.values()]).all()
    assert (found["cl"][1], found["cd"][1]) == pytest.approx((0.882, 0.440), rel=0.03)


def test_a_stored_search_asks_what_it_would_have(found, key, tmp_path):
    shape.save(found, tmp_path / "told")
    np.testing.assert_array_equal(shape.ask(shape.load(tmp_path / "told")), shape.ask(found))
    space = shape.around(geometry.load("NACA0012"))
    shape.save(space.search(key), tmp_path / "new")
    np.testing.assert_array_equal(
        shape.ask(shape.load(tmp_path / "new", space.constraints)), shape.ask(space.search(key))
    )
    with pytest.raises(ValueError, match="constraints, not 0"):
        shape.load(tmp_path / "new")
