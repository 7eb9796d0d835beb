"""What `control` runs, stores and leads with."""

import json
import runpy

import jax.numpy as jnp
import numpy as np
import pytest
from toys import Tracking, TrackingParams

import afcjax
from afcjax import workflows
from afcjax.agents import Constant, Mlp, Periodic, Policy
from afcjax.cli import main
from afcjax.cli.output import Output, gain_rows, score_rows, show
from afcjax.runs import take
from afcjax.workflows import methods

SHORT = {"resolution": "coarse", "episode_steps": 20}


@pytest.mark.slow
def test_an_operator_that_is_asked_for_runs_and_the_cause_of_no_gain_is_named(tmp_path, capsys):
    # With action this costly, the operator, which was trained to use its jets, loses to doing nothing.
    options = "--resolution coarse --episode-steps 20 --action-weight 5 --method operator --budget 60 --no-finer --json"
    assert main(["control", "NACA0012", *options.split(), "--out", str(tmp_path / "run")]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["method"], len(result["returns"]), result["stored"]) == ("operator", 3, "uncontrolled")
    assert "outside the operator's range: action_weight is 5" in result["notes"][0]
    assert "The cause is the reward's term in action_weight = 5" in result["notes"][-1]
    assert result["controlled"]["return"] < result["uncontrolled"]["return"]
    stored = afcjax.load_controller(tmp_path / "run")
    np.testing.assert_array_equal(stored(np.ones(10)), np.zeros(3))

    learnt = result["controlled"]
    assert learnt["net_return"] - learnt["return"] == pytest.approx(
        20 * (learnt["jet_cl"] - 0.5 * learnt["jet_cd"]), abs=1e-3
    )
    page = (tmp_path / "run" / "report.html").read_text(encoding="utf-8")
    assert '"headline">Nothing that was tried clearly beats no control' in page and "action_weight = 5" in page
    with pytest.raises(ValueError, match="made for probe_positions"):
        workflows.replay(tmp_path / "run", probe_positions=np.linspace(0.1, 0.9, 10))


@pytest.mark.slow
def test_a_collapse_at_the_end_of_training_is_not_stored(key, monkeypatch):
    env, params = Tracking(episode_steps=8), TrackingParams(jnp.array(0.8))
    untrained = Policy.untrained(key, 1, Mlp((), 1), env.action_space(params))

    def following(gain):
        layer = {"kernel": jnp.full((1, 1), gain), "bias": jnp.full(1, -5 * gain)}
        return untrained.replace(weights={"params": {"Dense_0": layer}})

    def collapsing(key, env, params, config, seeds, on_done, on_stage):
        for done, policy in enumerate(map(following, (0.1, 0.8, -1.0)), 1):
            on_stage(done, stacked := take(policy, None))
        return stacked, np.zeros((1, 3))

    monkeypatch.setattr(methods, "train_seeds", collapsing)
    found = afcjax.find_controller(key, env, params, method="ppo", episodes=3, budget=20)
    assert (found.method, found.stored) == ("ppo", "feedback")
    assert found.scores["controlled"].mean == pytest.approx(0, abs=1e-6)


def test_stored_periodic_forcing_is_exported_exactly(tmp_path):
    forcing = Periodic(jnp.array([0.5, -3, 0]), jnp.array([0.2, 4, 0]), jnp.array(7.5))
    afcjax.save_controller(forcing, tmp_path / "controller")
    workflows.problems.save_problem(tmp_path, workflows.problems.problem_from("NACA0012", SHORT))
    workflows.export(tmp_path, tmp_path / "rig.py")
    act = runpy.run_path(str(tmp_path / "rig.py"))["act"]
    expected = np.clip([forcing.at(step) for step in range(9)], -1, 1)
    np.testing.assert_allclose([act(np.ones((2, 10)))[1] for _ in range(9)], expected, atol=1e-5)
    with pytest.raises(ValueError, match="must be 10 finite readings"):
        act(np.ones(9))


def test_a_stored_constant_action_is_exported_exactly(tmp_path):
    afcjax.save_controller(Constant(jnp.array([0.5, -1, 0.25])), tmp_path / "controller")
    workflows.problems.save_problem(tmp_path, workflows.problems.problem_from("NACA0012", SHORT))
    workflows.export(tmp_path, tmp_path / "rig.py", seed=5)
    assert runpy.run_path(str(tmp_path / "rig.py"))["act"](np.arange(10)).tolist() == [0.5, -1, 0.25]


def test_the_tables_lead_with_the_net_force_and_fit_a_terminal(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")

    def score(label, **means):
        values = {name: mean * np.array([0.99, 1.0, 1.01]) for name, mean in means.items()}
        return workflows.Score(values, np.zeros((3, 2)), np.arange(6).reshape(3, 2), label=label)

    forces = {"cl": -0.8, "cd": 0.4, "net_cl": -0.9, "net_cd": 0.45, "net_return": -225, "return": -200}
    energy = {"momentum_coefficient": 0.0123, "power": 0.00456, "return_net_of_power": -226}
    free = score("Uncontrolled", **dict.fromkeys(forces | energy, 1.0))
    held = score("Optimized and controlled", **forces, **energy)
    show(Output({}, "", score_rows([free, held]), [], gain_rows([(free, free), (held, free)])), as_json=False)
    out = capsys.readouterr().out
    assert max(map(len, out.splitlines())) <= 80 and "…" not in out
    assert "-225.0 ± 5.6 -0.900 0.450 -2.00 -200.0 ± 5.0" in " ".join(out.split())
    assert "-201.0 ± 5.0 0.0123 ± 0.0003 0.00456 ± 0.00011 -227.0 ± 5.6" in " ".join(out.split())
