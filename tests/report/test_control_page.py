import subprocess
import sys
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest

from afcjax.report import write_page

pytestmark = pytest.mark.filterwarnings("error")


class Page(HTMLParser):
    def __init__(self, report, folder):
        super().__init__()
        self.elements, self.texts = [], []
        write_page(report, folder / "page.html")
        self.source = (folder / "page.html").read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data.strip())

    def find(self, name):
        return [attributes for tag, attributes in self.elements if tag == name]


@pytest.fixture(scope="module")
def page(make_report, tmp_path_factory):
    return Page(make_report(), tmp_path_factory.mktemp("page"))


def test_the_page_is_self_contained(page):
    links = [attributes[key] for _, attributes in page.elements for key in ("src", "href") if key in attributes]
    assert links and all(link.startswith("data:") for link in links)
    assert "://" not in page.source and "url(" not in page.source


def test_the_page_shows_results_and_describes_its_images(page):
    assert {"Ellipse", "100.0", "150.0", "200.0", "± 2.5", "+100%", "Reynolds number", "1000"} <= set(page.texts)
    assert {"Pitching moment, Cm", "Actuator power", "Momentum coefficient, Cμ", "0.0400"} <= set(page.texts)
    assert len(page.find("canvas")) == 2
    assert [bool(image["alt"]) for image in page.find("img")] == [True] * 8


def test_user_text_stays_text(make_report, page, tmp_path):
    text = r"""</title></script><b id="x">'$\nonsense{$' & {{ 7 * 7 }}"""
    changes = {"title": text, "method": text, "notes": (text,), "settings": {text: text}}
    own = {"histories": {text: np.ones(8)}, "means": {text: 1.0}}
    marked_up = Page(make_report(controlled={"label": text}, every=own, **changes), tmp_path)
    assert not marked_up.find("b")
    assert len(marked_up.find("script")) == len(page.find("script"))
    # The heading, the note, the setting's label and value, the table's column, the animation's panel, the history's
    # heading, and the mean's tile and row.
    assert marked_up.texts.count(text) == 9


def test_a_run_that_diverged_throughout_still_gets_its_page(make_report, tmp_path):
    healthy = make_report().controlled
    diverged = {name: getattr(healthy, name) * np.nan for name in ("rewards", "actions", "surface_cp")}
    diverged["histories"] = {name: values * np.nan for name, values in healthy.histories.items()}
    diverged["returns"] = np.full(3, np.nan)
    page = Page(make_report(controlled=diverged, learning_curve=np.full(50, np.nan)), tmp_path)
    assert {"The controlled flow diverged from every start phase", "3 of 3 diverged"} <= set(page.texts)
    assert any(text.startswith("50 diverged") for text in page.texts)
    assert "nan" not in page.texts and not any("NaN," in text for text in page.texts)


@pytest.mark.parametrize("n_jets", [1, 12])
def test_every_jet_is_drawn_on_both_panels(make_report, tmp_path, n_jets):
    assert Page(make_report(n_jets=n_jets), tmp_path).find("path").count({"class": "jet"}) == 2 * n_jets


def test_no_film_means_no_player_and_no_setting_changes(make_report, tmp_path):
    settings = matplotlib.rcParams.copy()
    page = Page(make_report(every={"film": None}), tmp_path)
    assert not page.find("script")
    assert dict.items(matplotlib.rcParams) == dict.items(settings)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"actions": np.zeros((8, 2))}, r"controlled.actions has shape \(8, 2\); expected \(8, 3\)"),
        ({"histories": {"cd": np.zeros(7)}}, "controlled.cd"),
        ({"frame_times": np.zeros(3)}, "controlled.vorticity"),
    ],
)
def test_shapes_that_do_not_fit_are_named(make_report, changes, cause):
    with pytest.raises(ValueError, match=cause):
        make_report(controlled=changes)


def test_importing_needs_neither_jax_nor_pyplot():
    code = "import sys, afcjax.report; print(*{'jax', 'matplotlib.pyplot'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_the_page_leads_with_the_net_force(make_report, tmp_path):
    levels = {"uncontrolled": 100, "constant": 90, "controlled": 112}
    means = {role: {"net_return": level, "return_net_of_power": 50 + level / 2} for role, level in levels.items()}
    report = make_report(**{role: {"means": own} for role, own in means.items()})
    texts = Page(report, tmp_path).texts
    assert "The controller raises the net return by 12% and beats the best constant action" in texts
    tiles = [text for text in texts[texts.index("Against no control") :] if text][:21]
    assert tiles[1::3] == ["+12%", "+12%", "+6.0%", "0.0400", "1.900", "0.520", "3.65"]
    assert texts.index("112.0") < texts.index("200.0")
