"""The map against exact solutions, and against the outlines it was given."""

import numpy as np
import pytest
from geometry.sections import TABLE_STATIONS, farthest_from, loop, outline_of, pairs, stations, wall_of

from afcjax import geometry

XI, THETA = np.array([0, 0.05, 0.5, 2, 6]), np.linspace(0, 2 * np.pi, 65)


def mapped(points):
    return geometry.conformal_map(geometry.from_coordinates(pairs(points)))


def assert_sound(foil):
    """The wall follows the given points ahead of any closed edge, never crosses, and the grid has no jumps."""
    mapping = geometry.conformal_map(foil)
    wall, given = wall_of(mapping), outline_of(foil)
    assert mapping.error < 1e-3
    assert wall[0] == pytest.approx(1, abs=1e-9)
    assert farthest_from(wall, given[given.real < 0.94 - foil.trailing_edge_gap]) < mapping.error + 1e-4
    nose, x = wall.real.argmin(), np.linspace(0.01, 0.99, 99)
    upper, lower = (np.interp(x, side.real, side.imag) for side in (wall[nose::-1], wall[nose:]))
    assert (upper > lower).all()

    theta = np.linspace(0, 2 * np.pi, 401)
    slope = 1j * mapping.derivative(XI, (theta[1:] + theta[:-1]) / 2)
    mismatch = np.diff(mapping.points(XI, theta)) / np.diff(theta) - slope
    assert (abs(mismatch).max(axis=1) < 0.1 * abs(slope).max(axis=1)).all()


@pytest.mark.parametrize("centre", [-0.1, -0.02, -0.25])
def test_joukowski_section_has_its_exact_map(centre):
    def exact(w):
        y = centre + (1 - centre) * np.exp(w)
        nose = 2 * centre - 1 + 1 / (2 * centre - 1)
        return (y + 1 / y - nose) / (2 - nose)

    mapping = mapped(exact(1j * np.linspace(0, 2 * np.pi, 301)))
    np.testing.assert_allclose(mapping.points(XI, THETA), exact(XI[:, None] + 1j * THETA), rtol=2e-4, atol=1e-4)


@pytest.mark.parametrize("thickness", [0.04, 0.3, 1.0])
def test_ellipse_has_its_exact_map(thickness):
    mapping = mapped(loop(thickness, 0, x=stations(121), form="ellipse"))
    w = XI[:, None] + 1j * THETA
    exact = (np.sinh(w) + thickness * np.cosh(w)) / 2
    np.testing.assert_allclose(mapping.derivative(XI, THETA), exact, rtol=0.01, atol=1e-4)


@pytest.mark.parametrize("name", ["NACA0012", "NACA9402", "NACA25112"])
def test_conventions(name):
    mapping = geometry.conformal_map(geometry.load(name))
    upper, lower = mapping.points([0], [np.pi / 2, 3 * np.pi / 2])[0]
    assert upper.imag > lower.imag
    assert abs(mapping.derivative([0], [0])[0, 0]) < 1e-9
    outward = (mapping.points(XI + 2e-6, THETA[1:-1]) - mapping.points(XI, THETA[1:-1])) / 2e-6
    np.testing.assert_allclose(mapping.derivative(XI + 1e-6, THETA[1:-1]), outward, rtol=1e-5)
    np.testing.assert_allclose(mapping.points([14], THETA)[0], mapping.far_scale * np.exp(14 + 1j * THETA), rtol=1e-5)


KINDS = {
    "cusp": {"form": "cusp"},
    "round tail": {"form": "round tail"},
    "ellipse": {"form": "ellipse"},
    "sharp nose": {"form": "biconvex"},
    "narrow base": {"gap": 0.001},
    "wide base": {"gap": 0.03},
    "printed table": {"x": TABLE_STATIONS, "gap": 0.003, "digits": 4},
    "printed cusp": {"x": TABLE_STATIONS, "form": "cusp", "digits": 4},
    "three digits": {"digits": 3},
    "dense, four digits": {"x": stations(1000), "digits": 4},
}


@pytest.mark.parametrize("kind", KINDS)
def test_random_outlines(kind):
    rng = np.random.default_rng(list(kind.encode()))
    options = dict(KINDS[kind])
    digits = options.pop("digits", 9)
    for thickness in np.geomspace(0.02, 0.4, 8):
        points = pairs(loop(thickness, rng.uniform(-0.04, 0.14), **options)).round(digits)
        assert_sound(geometry.from_coordinates(points))


@pytest.mark.parametrize("seed", range(30))
def test_random_naca_and_cst_sections(seed):
    rng = np.random.default_rng(seed)
    thickness = 0.02 * 20 ** rng.random()
    assert_sound(geometry.naca4(rng.uniform(-0.05, 0.14), rng.uniform(0.2, 0.8), thickness))
    half, mean_line = 1.3 * thickness * rng.uniform(0.2, 1.5, 6), rng.normal(0.1, 0.15, 6)
    assert_sound(geometry.cst(mean_line + half, mean_line - half))


def test_nose_like_a_blade():
    assert_sound(geometry.cst([0.3, 0.4, 0.35], [0.2, 0.2, 0.2]))


def test_slightly_crossed_tail_is_parted():
    outline = loop(form="cusp", gap=-0.001)
    assert_sound(geometry.from_coordinates(pairs(outline)))


def test_long_flat_sides_stay_flat():
    nose = 0.02 + 0.02 * np.exp(1j * np.linspace(np.pi / 2, 3 * np.pi / 2, 13))
    wall = wall_of(mapped(np.r_[1, 0.9 + 0.02j, nose, 0.9 - 0.02j, 1]))
    assert abs(wall.imag[(wall.real > 0.1) & (wall.real < 0.7)]) == pytest.approx(0.02, abs=0.002)


@pytest.mark.parametrize("gap", [0.003, 0.04])
def test_blunt_edge_is_rounded_within_its_own_width(gap):
    foil = geometry.from_coordinates(pairs(loop(gap=gap, x=stations(200))))
    mapping = geometry.conformal_map(foil)
    given = outline_of(foil)
    assert farthest_from(wall_of(mapping), given) < 0.3 * gap
    assert farthest_from(geometry.closed_outline(foil) @ [1, 1j], given[given.real < 1 - 1.1 * gap]) < 1e-4
    assert abs(mapping.derivative([0], np.linspace(-0.5, 0.5, 101))).min() > 0.25 * np.sqrt(gap)


def test_rounded_digits_leave_the_metric_smooth():
    theta = np.linspace(0.1, 2 * np.pi - 0.1, 500)
    outline = loop(x=stations(150))
    exact, rounded = (abs(mapped(points).derivative([0], theta)) for points in (outline, outline.round(4)))
    np.testing.assert_allclose(rounded, exact, rtol=0.06)


def test_a_shape_that_cannot_be_matched_is_refused():
    outline = loop(0.2, 0, x=stations(201))
    slot = (abs(outline.real - 0.4) < 0.02) & (outline.imag > 0)
    slotted = geometry.Airfoil("slotted", pairs(outline - 0.15j * slot), 0.2, 0.0)
    with pytest.raises(ValueError, match="slotted cannot be mapped"):
        geometry.conformal_map(slotted)
