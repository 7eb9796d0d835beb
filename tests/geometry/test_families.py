"""NACA names and CST weights."""

import subprocess
import sys

import numpy as np
import pytest
from geometry.sections import farthest_from, loop, outline_of, pairs, rows, stations

from afcjax import geometry


def nominal_mean_line(foil):
    """The midpoints of paired surface points, on the chord through the station x = 0."""
    outline = outline_of(foil)
    if len(outline) % 2 == 0:
        outline = outline[outline != 0]
    mean_line = (outline + outline[::-1])[len(outline) // 2 :] / 2
    return (mean_line - mean_line[0]) / (1 - mean_line[0])


@pytest.mark.parametrize("name", ["NACA4412", "naca 4412", " Naca-4412", "naca_4412"])
def test_spellings(name):
    foil = geometry.load(name)
    assert foil.name == "NACA 4412"
    np.testing.assert_array_equal(foil.coordinates, geometry.naca4(0.04, 0.4, 0.12).coordinates)
    assert geometry.load(foil) is foil


@pytest.mark.parametrize(
    ("name", "height", "position"),
    [("4412", 0.04, 0.4), ("23012", 0.01838, 0.15), ("43012", 0.03676, 0.15), ("25012", 0.02263, 0.25)],
)
def test_mean_lines_peak_where_their_names_say(name, height, position):
    foil = geometry.naca(name)
    mean_line = nominal_mean_line(foil)
    peak = mean_line[mean_line.imag.argmax()]
    assert peak.imag == pytest.approx(height, abs=1e-4)
    assert peak.real == pytest.approx(position, abs=0.01)
    assert foil.thickness == pytest.approx(0.12, abs=1e-3)


@pytest.mark.parametrize("line", ["210", "220", "230", "240", "250", "221", "231", "241", "251"])
def test_five_digit_lines_have_their_design_lift_and_reflexed_ones_no_moment(line):
    mean_line = nominal_mean_line(geometry.naca(f"{line}12"))
    angle = np.arccos(np.clip(1 - 2 * mean_line.real, -1, 1))
    slope = np.diff(mean_line.imag) / np.diff(mean_line.real)
    first, second = (2 / np.pi * slope @ np.diff(np.sin(n * angle)) / n for n in (1, 2))
    assert np.pi * first == pytest.approx(0.3, abs=0.01)
    assert (abs(np.pi / 4 * (second - first)) < 0.002) == line.endswith("1")


def test_camber_is_signed():
    upright, inverted = geometry.naca4(0.04, 0.4, 0.12), geometry.naca4(-0.04, 0.4, 0.12)
    assert upright.camber > 0.038
    assert inverted.camber == pytest.approx(-upright.camber)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("NACA0000", "thickness"),
        ("NACA4012", "position"),
        ("NACA64212", "second and third digit"),
        ("NACA21112", "second and third digit"),
        ("NACA412", "four or five digits"),
        ("NACA641212", "four or five digits"),
    ],
)
def test_impossible_names(name, cause):
    with pytest.raises(ValueError, match=cause):
        geometry.load(name)


@pytest.mark.parametrize(
    ("values", "cause"), [((4, 0.4, 0.12), "camber"), ((0, 0, 12), "thickness"), ((np.nan, 0.4, 0.1), "finite")]
)
def test_impossible_fractions(values, cause):
    with pytest.raises(ValueError, match=cause):
        geometry.naca4(*values)


def test_a_file_wins_over_a_name_and_a_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "NACA0012").write_text("\n".join(rows(loop(0.2))))
    (tmp_path / "NACA0015").mkdir()
    assert geometry.load("NACA0012").thickness == pytest.approx(0.2, abs=1e-3)
    assert geometry.load("NACA0015").thickness == pytest.approx(0.15, abs=1e-3)


def test_equal_weights_give_the_class_function():
    x, y = geometry.cst([0.2] * 6, [-0.2] * 3, 0.01).coordinates.T
    np.testing.assert_allclose(abs(y), 0.2 * np.sqrt(x) * (1 - x) + 0.005 * x, atol=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_fit_recovers_the_weights(seed):
    rng = np.random.default_rng(seed)
    upper, lower, gap = rng.uniform(0.1, 0.3, 6), rng.uniform(-0.25, -0.05, 6), 0.01 * (seed % 2)
    fitted = geometry.fit_cst(geometry.cst(upper, lower, gap))
    np.testing.assert_allclose([fitted.upper, fitted.lower], [upper, lower], atol=1e-9)
    assert fitted.trailing_edge_gap == pytest.approx(gap)


def test_fit_of_an_open_symmetric_section_is_symmetric():
    outline = loop(camber=0, gap=0.00252)
    fitted = geometry.fit_cst(pairs(outline))
    np.testing.assert_allclose(fitted.upper, -fitted.lower, atol=1e-9)
    assert fitted.trailing_edge_gap == pytest.approx(0.00252)
    assert farthest_from(outline_of(geometry.cst(*fitted)), outline) < 3e-4


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.linspace(0.4, 0.42, 30), "not closed"),
        (np.r_[0, np.linspace(0.4, 0.42, 30), 1], "too crowded"),
        (stations(6), "too few"),
    ],
)
def test_fit_refuses_points_that_do_not_fix_the_weights(x, cause):
    with pytest.raises(ValueError, match=cause):
        geometry.fit_cst(pairs(loop(camber=0, x=x)))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: geometry.cst([0.2, 0.1, -0.01], [-0.2, -0.1, 0.01]), "surfaces cross"),
        (lambda: geometry.cst([0.2, np.nan], [-0.2]), "finite"),
        (lambda: geometry.cst([], [-0.2]), "upper weights"),
        (lambda: geometry.cst([0.2], [-0.2], -0.01), "gap"),
        (lambda: geometry.fit_cst(geometry.naca("0012"), order=-1), "order"),
    ],
)
def test_bad_cst_arguments(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_import_loads_neither_jax_nor_the_heavy_parts_of_scipy():
    script = "import sys, afcjax.geometry; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"jax", "scipy.interpolate", "scipy.spatial"} & set(loaded)


@pytest.mark.parametrize("seed", range(10))
def test_a_varied_section_keeps_its_thickness_and_camber(seed):
    random = np.random.default_rng(seed)
    foil = geometry.naca4(*random.uniform([0, 0.2, 0.06], [0.09, 0.7, 0.24]))
    same, other = (geometry.vary(foil, variation, random) for variation in (0, 0.5))
    for section in same, other:
        assert (section.thickness, section.camber) == pytest.approx((foil.thickness, foil.camber), abs=0.003)
    assert np.abs(np.subtract(geometry.fit_cst(same)[:2], geometry.fit_cst(other)[:2])).max() > 0.02
