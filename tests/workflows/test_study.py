import csv
import json

import numpy as np
import pytest

import afcjax
from afcjax import workflows
from afcjax.cli import main
from afcjax.report import Trials
from afcjax.report.study import judged
from afcjax.workflows import study_plan, studying

pytestmark = pytest.mark.slow


def trials(*returns):
    blank = np.zeros((len(returns), 1, 4))
    return Trials(np.array(returns)[:, None], blank, blank, blank, blank)


@pytest.mark.parametrize(
    ("claimed", "rival", "finding"),
    [
        ((5.0, 5.1, 5.2), (1.0, 1.1, 1.2), "holds (+4.00"),
        ((1.0, 1.1, 1.2), (5.0, 5.1, 5.2), "reversed (-4.00"),
        ((1.0, 3.0, 5.0), (1.0, 2.0, 4.0), "within the noise"),
        ((2.0, 2.0, 2.0), (2.0, 2.0, 2.0), "within the noise"),
        ((2.0, np.nan, 2.0), (1.0, 1.0, 1.1), "undecided"),
    ],
)
def test_a_ranking_is_judged_against_the_spread_between_seeds(claimed, rival, finding):
    assert judged(trials(*claimed), trials(*rival)).startswith(finding)


@pytest.mark.parametrize("preset", ["paper", "feedback"])
def test_the_parts_share_their_usual_arm_and_no_two_arms_a_name(preset):
    parts = study_plan.parts(preset, 300)
    usual, arms = parts["learners"].arms["DQN"], {arm for part in parts.values() for arm in part.arms.values()}
    assert all(usual in part.arms.values() and set(part.ranking) <= set(part.arms) for part in parts.values())
    assert len({arm.name for arm in arms}) == len(arms) == 17
    assert [arm.episodes for arm in parts["episodes"].arms.values()] == [150, 300, 500]


@pytest.mark.usefixtures("quick_compilation")
def test_the_study_ends_in_a_page_and_resumes(tmp_path, capsys, monkeypatch):
    whole = study_plan.parts
    monkeypatch.setattr(
        study_plan,
        "parts",
        lambda *sizes: {
            "learners": (part := whole(*sizes)["learners"])._replace(arms={"DQN": part.arms["DQN"]}, ranking=())
        },
    )
    sizes = "--episodes 2 --episode-steps 3 --seeds 2 --resolution coarse"
    command = f"study --presets feedback {sizes} --json --out {tmp_path}".split()
    assert main(command) == 0
    found = json.loads(capsys.readouterr().out)["feedback"]
    free, constant = (row["Return"][0] for row in found["Baselines"].values())
    assert constant > free == pytest.approx(3 * (3 - 0.86 - 0.2 * 0.9), rel=0.01)
    with (tmp_path / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [float(row["return"]) for row in csv.DictReader(file)][2:] == pytest.approx(
            found["Learners"]["DQN"]["Return"]
        )
    off, held = (row["score"] for row in found["Baselines"].values())
    assert off["power"] == 0 < held["power"] and held["return_net_of_power"] < held["net_return"]
    assert held["gain"] == pytest.approx(constant - free, abs=1e-4)
    assert afcjax.envs.build(tmp_path / "problems" / "feedback" / "problem.toml")[0].episode_steps == 3
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") == 6
    controller = afcjax.load_controller(next((tmp_path / "controllers" / "feedback").iterdir()), seed=1)
    assert controller(np.zeros(66)).shape == (1,)

    monkeypatch.setattr(studying._Bench, "problem", pytest.fail)
    assert main(command) == 0 and json.loads(capsys.readouterr().out)["feedback"] == found
    with pytest.raises(ValueError, match="was started with other seeds"):
        workflows.study(tmp_path, presets=["feedback"], seeds=3, episode_steps=3, resolution="coarse")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"problem": "viv"}, "made from synthetic-jet"),
        ({"problem": "synthetic-jet", "presets": ["paper"]}, "its own preset"),
        ({"problem": "synthetic-jet", "jet_positions": [0.1, 0.5]}, "needs one jet"),
    ],
)
def test_a_problem_that_the_study_cannot_vary_is_refused(options, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        workflows.study(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
