"""Sections are written the way people have them, and must read back as the same shape."""

import numpy as np
import pytest
from geometry.sections import loop, outline_of, pairs, rows, stations, surfaces

from afcjax import geometry


def selig(upper, lower, form="{:.9f} {:.9f}"):
    return rows(np.append(upper[::-1], lower[1:]), form)


def lednicer(upper, lower, *counts):
    return ["A title", *counts, "", *rows(upper), "", *rows(lower)]


def with_commas(lines):
    return [line.replace(".", ",") for line in lines]


def side_by_side(form, upper, lower):
    return [form.format(u.real, u.imag, v.real, v.imag) for u, v in zip(upper, lower, strict=True)]


def airfoiltools(upper, lower):
    form = "{:.7f},{:.7f}"
    heading = ["Name,A title", "Chord(mm),150", "Radius(mm),0", "Pitch(deg),0", ",", "Airfoil surface,", "X(mm),Y(mm)"]
    mean_line = ["Camber line,", "X(mm),Y(mm)", *rows(75 * (upper + lower), form)]
    chord = ["Chord line,", "X(mm),Y(mm)", "0.0,0.0", "150.0,0.0"]
    return [*heading, *selig(150 * upper, 150 * lower, form), ",", *mean_line, ",", *chord]


FORMATS = {
    "selig": lambda u, v: ["A title", *selig(u, v)],
    "no title": selig,
    "clockwise": lambda u, v: selig(v, u),
    "point count": lambda u, v: ["A title", str(2 * len(u) - 1), *selig(u, v)],
    "notes": lambda u, v: ["# one", "Chord 1.0", *selig(u, v), "t/c 0.12", "", "Measured in", "1998 12", "0.5"],
    "remarks": lambda u, v: [line + "  ! checked" * (i % 3 == 0) for i, line in enumerate(selig(u, v))],
    "duplicates": lambda u, v: [line for i, line in enumerate(selig(u, v)) for _ in range(1 + (i % 5 == 0))],
    "fortran": lambda u, v: [line.replace("E", "D") for line in selig(u, v, "{:.9E}\t{:.9E}\t")],
    "touching columns": lambda u, v: selig(u, v, "{:12.9f}{:12.9f}"),
    "unicode minus": lambda u, v: [line.replace("-", "−") for line in selig(u, v)],
    "tuples": lambda u, v: selig(u, v, "({:.9f}, {:.9f}),"),
    "lednicer": lambda u, v: lednicer(u, v, f"{len(u)}. {len(v)}."),
    "lednicer, wrong counts": lambda u, v: lednicer(u, v, "33.0 35.0"),
    "lednicer, no counts": lednicer,
    "lednicer, lower first": lambda u, v: lednicer(v, u),
    "lednicer, from the tail": lambda u, v: lednicer(u[::-1], v[::-1]),
    "lednicer, millimetres": lambda u, v: lednicer(2000 * u, 2000 * v, "20 21"),
    "labelled surfaces": lambda u, v: ["Upper surface", "x y", *rows(u), "Lower surface", "x y", *rows(v)],
    "ises": lambda u, v: ["A title", "-2.0 3.0 -2.5 3.5", *selig(u, v)],
    "csv": lambda u, v: ["A title,", "x,y", *selig(u, v, "{:.9f},{:.9f}")],
    "csv, y first": lambda u, v: ["y/c,x/c", *selig(u, v, "{1:.9f},{0:.9f}")],
    "csv, quoted": lambda u, v: ['"x","y"', *selig(u, v, '"{:.9f}","{:.9f}"')],
    "csv, quoted commas": lambda u, v: with_commas(selig(u, v, '"{:.9f}","{:.9f}"')),
    "csv, semicolons": lambda u, v: ["sep=;", "x;y", *with_commas(selig(u, v, "{:.9f};{:.9f}"))],
    "tabs and commas": lambda u, v: with_commas(selig(u, v, "{:.9f}\t{:.9f}")),
    "csv, x y z": lambda u, v: ["x,y,z", *selig(u, v, "{:.9f},{:.9f},0")],
    "csv, constant y": lambda u, v: ["x,y,z", *selig(u, v, "{:.9f},2.5,{:.9f}")],
    "csv, index": lambda u, v: [",x,y", *(f"{i},{r}" for i, r in enumerate(selig(u, v, "{:.9f},{:.9f}")))],
    "group, index, x y z": lambda u, v: [f"1 {i + 1} {r} 0.0" for i, r in enumerate(selig(u, v))],
    "csv, surface column": lambda u, v: [*rows(u, "upper,{:.9f},{:.9f}"), *rows(v, "lower,{:.9f},{:.9f}")],
    "three columns": lambda u, v: side_by_side("{0:.9f} {1:.9f} {3:.9f}", u, v),
    "four columns": lambda u, v: side_by_side("{:.9f} {:.9f} {:.9f} {:.9f}", u, v),
    "airfoiltools": airfoiltools,
}


def random_shape(rng):
    gap = rng.choice([0, 0.002, 0.02])
    return {
        "thickness": rng.uniform(0.05, 0.3),
        "camber": rng.uniform(-0.04, 0.1),
        "gap": gap,
        "x": stations(rng.integers(15, 70)),
    }


def assert_same_shape(foil, expected):
    np.testing.assert_allclose(foil.coordinates, expected.coordinates, atol=2e-5)


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_written_shape(name, tmp_path):
    rng = np.random.default_rng(list(name.encode()))
    path = tmp_path / "section.dat"
    for ending in ("\n", "\r\n", "\r", "\n\n"):
        shape = random_shape(rng)
        path.write_bytes(ending.join(FORMATS[name](*surfaces(**shape))).encode())
        foil = geometry.load(path)
        assert_same_shape(foil, geometry.from_coordinates(pairs(loop(**shape))))
        assert foil.camber == pytest.approx(shape["camber"], abs=2e-3)


@pytest.mark.parametrize("chord", [1, 100])
@pytest.mark.parametrize("title", ["MY TEST FOIL 12", "2412 12", "2412", "4412 at 12.5%", "<b>{x}</b>"])
def test_titles_are_not_points(title, chord, tmp_path):
    path = tmp_path / "section.dat"
    path.write_text("\n".join([title, *rows(chord * loop())]))
    foil = geometry.load(path)
    assert foil.name == title
    assert_same_shape(foil, geometry.from_coordinates(pairs(loop())))


@pytest.mark.parametrize(
    ("heading", "name"),
    [
        (b"\xef\xbb\xbf", "section"),
        (b"\xef\xbb\xbfG\xc3\xb6 398\n", "Gö 398"),
        (b"G\xf6 398\n", "G\ufffd 398"),
        (b"red\x1b\x07 \t wing\n", "red wing"),
        (b"#\n# Root rib\nx y\n", "Root rib"),
        (b"x,y\n", "section"),
    ],
)
def test_names_are_plain_text(heading, name, tmp_path):
    path = tmp_path / "section.dat"
    path.write_bytes(heading + "\n".join(rows(loop())).encode())
    foil = geometry.load(path)
    assert foil.name == name
    assert_same_shape(foil, geometry.from_coordinates(pairs(loop())))


def test_printed_table_with_dots_and_brackets(tmp_path):
    outline = loop(gap=0.004)
    lines = rows(outline)
    path = tmp_path / "section.dat"
    path.write_text("\n".join(["Table", "1.0 ......", "1.0 (0.002)", *lines[1:-1], "1.0 (-0.002)", "1.0 0.0"]))
    assert_same_shape(geometry.load(path), geometry.from_coordinates(pairs(outline)))


@pytest.mark.parametrize("seed", range(30))
def test_start_direction_size_and_angle_change_nothing(seed):
    rng = np.random.default_rng(seed)
    outline = loop(**random_shape(rng))
    points = outline[:-1] if outline[0] == outline[-1] else outline
    points = np.roll(points, rng.integers(len(points)) if seed % 3 else len(points) // 2)[:: rng.choice([1, -1])]
    if seed % 2:
        points = np.append(points, points[0])
    points = points * 10 ** rng.uniform(-3, 4) * np.exp(1j * rng.uniform(-3, 3))
    points += abs(points).max() * complex(*rng.normal(size=2))
    assert_same_shape(geometry.from_coordinates(pairs(points)), geometry.from_coordinates(pairs(outline)))


@pytest.mark.parametrize("placed", [loop() + 0.1 + 0.05j, 100 * loop(), -loop(), 1 - loop().conj()])
def test_shifted_scaled_and_reversed_sections_have_one_map(placed):
    grid = [0, 1, 4], np.linspace(0, 6, 20)
    maps = [geometry.conformal_map(geometry.from_coordinates(pairs(points))) for points in (placed, loop())]
    np.testing.assert_allclose(maps[0].points(*grid), maps[1].points(*grid), atol=1e-6)


def test_points_across_a_blunt_base_leave_the_edge_open():
    outline = loop(gap=0.04)
    base = np.linspace(outline[-1], outline[0], 7)
    foil = geometry.from_coordinates(pairs(np.concatenate([base[3:-1], outline, base[1:4]])))
    assert foil.trailing_edge_gap == pytest.approx(0.04, abs=1e-5)
    assert_same_shape(foil, geometry.from_coordinates(pairs(outline)))


def test_the_chord_ends_at_the_point_farthest_from_the_tail():
    upper, lower = surfaces(camber=0)
    foil = geometry.from_coordinates(pairs(np.append(upper[:0:-1], lower[1:])))
    outline = outline_of(foil)
    assert abs(outline).min() == 0
    assert (outline[0] + outline[-1]) / 2 == pytest.approx(1)
    assert abs(outline - 1).max() == pytest.approx(1)
    assert (foil.thickness, foil.camber) == pytest.approx((0.12, 0), abs=1e-4)
    assert outline[5].imag > 0


@pytest.mark.parametrize("name", ["Root rib", "1.0 0.5", "2412 12"])
@pytest.mark.parametrize("source", ["NACA4412", "NACA23012", "NACA9402"])
def test_saved_sections_load_unchanged(source, name, tmp_path):
    foil = geometry.from_coordinates(geometry.load(source).coordinates, name)
    geometry.save(foil, tmp_path / "saved.dat")
    again = geometry.load(tmp_path / "saved.dat")
    assert again.name == name
    np.testing.assert_allclose(again.coordinates, geometry.load(source).coordinates, atol=1e-9)
