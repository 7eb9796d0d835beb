import base64
import zlib

import numpy as np

from afcjax.report import View, animation
from afcjax.report.animation import build_animation
from afcjax.snapshot import Snapshot


def integers(text, dtype):
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype).cumsum(dtype=dtype)


def places(built, name, view):
    """(rows, points) in the laboratory's frame, from what the player reads."""
    weights = np.array(built.data[name]["weights"])
    shapes = np.frombuffer(base64.b64decode(built.data[name]["shapes"]), "<c8").reshape(weights.shape[1], -1)
    return np.conj(weights @ shapes) * view.width / built.data["width"] + complex(view.left, view.top)


def vorticity(built, panel):
    levels = integers(built.data["panels"][panel]["vorticity"], np.int8)
    return levels.reshape(-1, len(built.data["times"])).T * (built.limit / built.data["levels"])


def test_the_packed_field_matches_on_fewer_points(make_report):
    report = make_report()
    built = build_animation(report)
    (points,) = places(built, "points", View.of(report.layout))
    assert len(points) < len(report.layout.points)
    expected = 5 * np.sin(2 * points.real + report.controlled.frame_times[:, None])
    np.testing.assert_allclose(vorticity(built, 1), expected, atol=built.limit / 125)


def test_the_cells_of_any_mesh_cover_the_view(make_report, two_bodies):
    film = two_bodies._replace(fields={"vorticity": np.tile(two_bodies.fields["vorticity"], (4, 1))})
    built = build_animation(make_report(every={"film": film}))
    view = View.of(film)
    (points,) = places(built, "points", view)
    centres = points[integers(built.data["cells"], np.int32).reshape(3, -1)].mean(axis=0)
    wanted = film.points[film.cells].mean(axis=1)
    wanted = wanted[view.reaches(wanted[:, None])]
    assert len(wanted) > 300 and abs(wanted[:, None] - centres).min(axis=1).max() < 1e-4
    assert built.data["outlines"] == [16, 16]


def test_a_mesh_that_pitches_and_heaves_takes_four_modes(make_report):
    film = make_report().controlled.film
    phase = np.linspace(0, 3, 8)[:, None]

    def moved(points):
        return points * np.exp(0.5j * np.sin(phase)) + 0.3j * np.cos(phase)

    moving = film._replace(
        points=moved(film.points),
        outlines=(moved(film.outlines[0]),),
        fields={"vorticity": np.tile(film.points.real, (8, 1))},
    )
    built = build_animation(make_report(every={"film": moving, "frame_times": np.arange(1, 9) / 10}))
    view = View.of(moving)
    assert np.shape(built.data["points"]["weights"]) == (16, 4)
    np.testing.assert_allclose(places(built, "marks", view)[8:, :24], moving.outlines[0], atol=1e-3)
    for shown, true in zip(places(built, "points", view)[:8], moving.points, strict=True):
        assert abs(true[view.reaches(true[:, None]), None] - shown).min(axis=1).max() < 1e-3


def test_a_body_without_fields_is_shown_moving(make_report):
    outline = np.exp(2j * np.pi * np.arange(12) / 12) / 2 + 1j * np.array([[0.0], [2.0], [0.0], [-1.0]])
    film = Snapshot((), (), {}, (outline,))
    built = build_animation(make_report(every={"film": film}))
    view = View.of(film)
    assert built.limit is None and view.top > 2.5
    np.testing.assert_allclose(places(built, "marks", view)[:4], outline, atol=1e-3)


def test_panels_keep_in_step_when_frame_times_differ(make_report):
    times = np.arange(1, 8) / 10
    film = make_report().controlled.film
    clock = film._replace(fields={"vorticity": times[:, None] * np.ones(len(film.points))})
    built = build_animation(make_report(uncontrolled={"frame_times": times, "film": clock}))
    assert built.data["times"] == [0.2, 0.4, 0.6, 0.8]
    np.testing.assert_allclose(vorticity(built, 0)[:, 0], [0.2, 0.4, 0.6, 0.7], atol=0.04)
    assert built.data["panels"][1]["jets"][1] == [-0.4, 0.0, 0.4]


def test_jets_point_their_own_way_and_sensors_stand_where_they_are(make_report):
    report = make_report()
    layout = report.layout
    marks = places(build_animation(report), "marks", View.of(layout))[0]
    _, jets, ahead, sensors = np.split(marks, [24, 27, 30])
    np.testing.assert_allclose(jets, layout.actuators, atol=1e-5)
    np.testing.assert_allclose(np.angle(ahead - jets, deg=True), [70, 70, -110], atol=0.01)
    np.testing.assert_allclose(sensors, layout.sensors, atol=1e-5)


def test_diverged_frames_are_flagged(make_report):
    built = build_animation(make_report(controlled={"diverged_at": 0.5}))
    assert [panel["diverged"] for panel in built.data["panels"]] == [[False] * 4, [False, False, True, True]]


def test_frames_are_thinned_to_fit_the_size_budget(make_report, monkeypatch):
    size = sum(len(base64.b64decode(panel["vorticity"])) for panel in build_animation(make_report()).data["panels"])
    monkeypatch.setattr(animation, "MOST_FIELD_BYTES", 0.9 * size)
    assert build_animation(make_report()).data["times"] == [0.4, 0.8]
