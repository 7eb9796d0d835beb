"""Files as AeroDyn, Pointwise, OpenVSP, SolidWorks and ANSYS write them, and sections in any coordinate plane."""

from itertools import pairwise, permutations

import numpy as np
import pytest
from geometry.sections import loop, pairs, rows, stations, surfaces

from afcjax import geometry

XYZ = "{:.9f}\t{:.9f}\t0.0"
POLAR = ["1 NumTabs ! tables", "3.0 Re", "200 NumAlf", *(f"{a}.0 {a / 9:.3f} 0.02 -0.1" for a in range(-100, 100))]


@pytest.fixture
def load(tmp_path):
    def loaded(lines):
        (tmp_path / "section.dat").write_text("\n".join(lines), encoding="utf-8")
        return geometry.load(tmp_path / "section.dat")

    return loaded


def assert_is(foil, outline):
    np.testing.assert_allclose(foil.coordinates, geometry.from_coordinates(pairs(outline)).coordinates, atol=2e-5)


def random_outline(rng):
    gap = rng.choice([0, 0.003, 0.03])
    return loop(rng.uniform(0.06, 0.3), rng.uniform(-0.04, 0.08), gap, stations(rng.integers(15, 60)))


def aerodyn(outline, reference=("0.25 0",)):
    count = f"  {len(outline) + len(reference)}   NumCoords   ! with the reference"
    return [count, "! reference", "!  x/c  y/c", *reference, "! shape, at 200 points", *rows(outline)]


def pointwise(segments):
    return [line for segment in segments for line in (str(len(segment)), *rows(segment, XYZ))]


def groups(segments, form="{:.9f} {:.9f} 0"):
    return [
        f"{group} {number} {row}"
        for group, segment in enumerate(segments, start=1)
        for number, row in enumerate(rows(segment, form), start=1)
    ]


def spaceclaim(segments):
    curves = [line for segment in segments for line in ("", *rows(segment, "1 {:.9f} {:.9f}"))]
    return ["3d=true", "polyline=false", *curves]


def openvsp(flag, *sides, labels=True):
    header = [f"{flag}\tSym Flag (0 - No, 1 - Yes)"]
    header += [f"{len(side)}\tNum Pnts {name}" for side, name in zip(sides, ["Upper", "Lower"], strict=False)]
    points = [line for side in sides for line in (*rows(side), "")]
    return ["WING GEOM AIRFOIL FILE", "Tail 64 012", *(line if labels else line.split()[0] for line in header), *points]


FORMS = {
    "aerodyn": aerodyn,
    "aerodyn, clockwise": lambda z: aerodyn(z[::-1]),
    "aerodyn, reference at the nose": lambda z: aerodyn(z, ["0.0 0.0"]),
    "aerodyn, no reference": lambda z: aerodyn(z, []),
    "aerodyn, no comments": lambda z: [line for line in aerodyn(z) if line[0] != "!"],
    "aerodyn, with its polar": lambda z: ['"DEFAULT" InterpOrd', "1 NonDimArea", *aerodyn(z), '"a" BL_file', *POLAR],
    "aerodyn, with an older polar": lambda z: ["1 NonDimArea", *aerodyn(z), "! tables", *POLAR],
    "pointwise, one segment": lambda z: pointwise([z]),
    "pointwise, rounding in z": lambda z: [f"{row} {1e-7 * (i % 3):.1e}" for i, row in enumerate(rows(z))],
    "solidworks": lambda z: rows(150 * z, "{:.7f}mm\t{:.7f}mm\t0mm"),
    "solidworks, inches": lambda z: rows(6 * z, "{:.8f}in,{:.8f}in,0"),
    "solidworks, inch marks": lambda z: rows(6 * z, '{:.8f}"\t{:.8f}"\t0"'),
    "solidworks, spaced": lambda z: rows(z, "{:.9e} m {:.9e} m 0 m"),
    "solidworks, commas": lambda z: [row.replace(".", ",") for row in rows(150 * z, "{:.7f}mm\t{:.7f}mm\t0mm")],
    "solidworks, mixed units": lambda z: rows(z.real + 25.4j * z.imag, "{:.9f}in {:.9f}mm 0"),
    "solidworks, right plane": lambda z: rows(150 * z, "0mm\t{1:.7f}mm\t{0:.7f}mm"),
    "a note on the chord": lambda z: ["Rib", "150.5mm chord", *rows(z)],
    "ansys, closed": lambda z: ["#Group Point X Y Z", *groups([z]), "1 0"],
    "ansys, closed with coordinates": lambda z: [*groups([z]), "1 0 0 0 0"],
    "ansys, y-z plane": lambda z: groups([z], "0 {1:.9f} {0:.9f}"),
    "ansys, numbered throughout": lambda z: [f"{1 + (i > 9)} {i + 1} {row}" for i, row in enumerate(rows(z, XYZ))],
    "heading with units": lambda z: ["Y (mm),X (mm)", *rows(z, "{1:.9f},{0:.9f}")],
    "heading z y": lambda z: ["z y", *rows(z)],
    "heading y z": lambda z: ["y z", *rows(z, "{1:.9f} {0:.9f}")],
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_written_shape(name, load):
    rng = np.random.default_rng(list(name.encode()))
    for outline in loop(camber=-0.03), random_outline(rng), random_outline(rng):
        assert_is(load(FORMS[name](outline)), outline)


@pytest.mark.parametrize("write", [pointwise, groups, spaceclaim])
@pytest.mark.parametrize("seed", range(20))
def test_segments_join_in_any_order_and_direction(write, seed, load):
    rng = np.random.default_rng(seed)
    outline = random_outline(rng)
    cuts = np.sort(rng.choice(np.arange(1, len(outline) - 1), rng.integers(2, 7), replace=False))
    segments = [outline[start : stop + 1] for start, stop in pairwise([0, *cuts, len(outline) - 1])]
    if seed % 2 and outline[0] != outline[-1]:
        segments.append(np.linspace(outline[0], outline[-1], rng.integers(2, 6)))
    foil = load(write([segments[index][:: rng.choice([1, -1])] for index in rng.permutation(len(segments))]))
    assert_is(foil, outline)
    assert foil.name == "section"


@pytest.mark.parametrize("write", [pointwise, groups])
@pytest.mark.parametrize("gap", [0, 0.02])
def test_two_surfaces_need_not_share_the_nose(write, gap, load):
    upper, lower = surfaces(gap=gap)
    assert_is(load(write([upper, lower[1:]])), loop(gap=gap))


@pytest.mark.parametrize("labels", [True, False])
@pytest.mark.parametrize("gap", [0, 0.004])
def test_openvsp_mirrors_a_lone_surface_under_its_flag(labels, gap, load):
    upper, lower = surfaces(0.15, 0, gap)
    for lines in openvsp(1, upper, labels=labels), openvsp(1, upper, lower, labels=labels):
        foil = load(lines)
        assert_is(foil, loop(0.15, 0, gap))
        assert foil.name == "Tail 64 012"
    assert_is(load(openvsp(0, *surfaces(gap=gap), labels=labels)), loop(gap=gap))


def test_an_aerodyn_polar_leads_to_its_coordinate_file(load, tmp_path):
    (tmp_path / "the shapes").mkdir()
    (tmp_path / "the shapes" / "tip.txt").write_text("\n".join(aerodyn(loop())))
    foil = load(["1 NonDimArea", '@"the shapes\\tip.txt"  NumCoords  ! elsewhere', *POLAR])
    assert_is(foil, loop())
    assert foil.name == "tip"


def in_space(outline, along, up):
    values = np.full((len(outline), 3), 40.0)
    values[:, along], values[:, up] = outline.real, outline.imag
    return [" ".join(f"{value:.7f}" for value in row) for row in values]


@pytest.mark.parametrize(("along", "up"), list(permutations(range(3), 2)))
@pytest.mark.parametrize("direction", [1, -1])
def test_a_section_is_upright_in_every_plane(along, up, direction, load):
    for twist in [0] if {along, up} == {0, 1} else [0, 12, -25, 40, 70]:
        turned = 200 * loop() * np.exp(1j * np.radians(twist))
        assert_is(load(in_space(direction * turned.real + 1j * turned.imag, along, up)), loop())


@pytest.mark.parametrize(("along", "up"), [(0, 1), (0, 2), (1, 2), (2, 1)])
def test_an_inverted_wing_stays_inverted_where_y_or_z_is_up(along, up, load):
    assert_is(load(in_space(200 * loop(camber=-0.04) * np.exp(0.2j), along, up)), loop(camber=-0.04))


@pytest.mark.parametrize("placed", [1j * loop().conj(), -1j * loop().conj(), 1j * loop(), -1j * loop()])
def test_swapped_columns_and_quarter_turns_are_upright(placed):
    assert_is(geometry.from_coordinates(pairs(placed)), loop())


QUARTERS = [loop()[start : start + 21] for start in range(0, 80, 20)]
BAD_FILES = {
    "aerodyn, cut short": (aerodyn(loop())[:-2], "line 1 announces 82 points, and only 80 follow"),
    "aerodyn, only a polar": (["0 NumCoords", *POLAR], "NumCoords is 0"),
    "aerodyn, no count": (["many NumCoords", *rows(loop())], "NumCoords must count"),
    "aerodyn, lost file": (['@"gone.txt" NumCoords', *POLAR], "names .*gone.txt.*no such file"),
    "aerodyn, names itself": (["@section.dat NumCoords", *POLAR], "NumCoords must count"),
    "pointwise, cut short": (pointwise(QUARTERS)[:-1], "line 67 announces 21 points, and 20 follow"),
    "pointwise, lost segment": (pointwise(QUARTERS[:1] + QUARTERS[2:]), "not closed"),
    "pointwise, too many": (pointwise(pairwise(loop(x=stations(600)))), "more than 1,000 segments"),
    "openvsp, cut short": (openvsp(1, surfaces(camber=0)[0])[:-6], "line 4 announces 41 points, and only 36 follow"),
    "openvsp, one surface": (openvsp(0, surfaces()[0]), "not closed"),
    "mixed units and none": (rows(loop(), "{:.6f}in {:.6f} 0mm"), "line 2.*without a unit"),
    "two sections in groups": (groups([loop(), 0.3 * loop() + 1.02 - 0.05j]), "several sections"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_bad_files_are_refused_by_their_cause(case, load):
    lines, cause = BAD_FILES[case]
    with pytest.raises(ValueError, match=cause):
        load(lines)
