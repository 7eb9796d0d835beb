import base64
import zlib

import numpy as np

from afcjax.report import animation
from afcjax.report.animation import build_animation


def decode(built, panel):
    """Node places and vorticity, as the player reads them."""
    data = built.data
    shape = data["rings"], data["rays"]
    steps = np.frombuffer(zlib.decompress(base64.b64decode(data["panels"][panel]["vorticity"])), np.int8)
    places = np.frombuffer(base64.b64decode(data["nodes"]), "<c8").reshape(shape)
    return places, steps.cumsum(dtype=np.int8).reshape(-1, *shape) * (built.limit / data["levels"])


def test_the_packed_field_matches_wherever_it_is_seen(make_report):
    report = make_report()
    built = build_animation(report)
    places, field = decode(built, 1)
    seen = (abs(places.real / built.view.width - 0.5) < 0.5) & (abs(places.imag / built.view.height - 0.5) < 0.5)
    assert seen[0].all() and not seen[-1].any()
    expected = report.controlled.vorticity[:, : len(seen)]
    np.testing.assert_allclose(field[:, seen], expected[:, seen], atol=built.limit / 125)


def test_panels_keep_in_step_when_frame_times_differ(make_report, nodes):
    times = np.arange(1, 9) / 10
    clock_field = times[:, None, None] * np.ones(nodes.shape)
    built = build_animation(make_report(uncontrolled={"frame_times": times, "vorticity": clock_field}))
    assert built.data["times"] == [0.2, 0.4, 0.6, 0.8]
    np.testing.assert_allclose(decode(built, 0)[1][:, 0, 0], built.data["times"], atol=0.04)
    assert built.data["panels"][1]["jets"][1] == [-0.4, 0.0, 0.4]


def test_jets_point_out_of_the_upper_surface(make_report):
    built = build_animation(make_report(alpha=0.0))
    x, y, angle = built.jets[1]
    np.testing.assert_allclose([built.view.left + x, built.view.top - y, angle], [0.5, 0.06, -90], atol=0.01)


def test_diverged_frames_are_flagged(make_report):
    vorticity = make_report().controlled.vorticity
    vorticity[2:] = np.nan
    built = build_animation(make_report(controlled={"vorticity": vorticity}))
    assert built.data["panels"][1]["diverged"] == [False, False, True, True]


def test_frames_are_thinned_to_fit_the_size_budget(make_report, monkeypatch):
    size = sum(len(base64.b64decode(panel["vorticity"])) for panel in build_animation(make_report()).data["panels"])
    monkeypatch.setattr(animation, "MOST_FIELD_BYTES", 0.9 * size)
    assert build_animation(make_report()).data["times"] == [0.4, 0.8]
