"""Settings that would eat the machine's memory are refused by name before any work. None of these tests does any."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest

import afcjax
from afcjax import cli, distill, dqn, gradient, ppo, sac
from afcjax.runs import capacity, settings
from afcjax.runs.settings import require_count
from afcjax.workflows import evaluating, studying, training

HISTORIES = Path(__file__).parents[1] / "stored" / "format-1" / "histories"
DISTILL_COUNTS = "updates batch sequence prefill context width layers heads trials teacher-episodes"
pytestmark = pytest.mark.usefixtures("quick_compilation")


class Accepted(Exception):
    """The checks let the work begin."""


@pytest.fixture(autouse=True)
def no_work(monkeypatch, tmp_path):
    """A machine of 16 GB, on which each job stops where it would begin."""

    def begin(*_, **__):
        raise Accepted

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(capacity, "host_bytes", lambda: 16 * 10**9)
    monkeypatch.setattr(jax, "local_devices", lambda: jax.devices("cpu"))
    for module, name in (training, "stages_in"), (studying, "stages_in"), (evaluating, "agreed"):
        monkeypatch.setattr(module, name, begin)
    for name in "distill.job.prepare_all", "workflows.replaying.controller_for_seed", "distill.collect":
        monkeypatch.setattr(f"afcjax.{name}", begin)
    for name in "use_all_cores", "keep_compilations":
        monkeypatch.setattr(f"afcjax.cli.commands.{name}", lambda: None)


def run(command):
    return cli.main([str(HISTORIES) if word == "HISTORIES" else word for word in f"{command} --out out".split()])


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train viv --seeds 100000", "seeds must be at most 16,384"),
        (f"train viv --seeds {10**30}", "seeds must be at most 16,384"),
        ("train viv --episodes 10000001", "episodes must be at most 10,000,000"),
        ("train viv --hidden 100000 100000", "hidden must be at most 4,096"),
        ("train viv --hidden" + 65 * " 8", "layers must be at most 64"),
        ("train viv --hidden 4096 4096 --seeds 4096", "seeds, hidden and episodes need at least"),
        ("train viv --episodes 10000000 --seeds 4096", "seeds, hidden and episodes need at least"),
        ("train viv --learning-rate 1e39", "at most 3.4e+38"),
        ("collect viv --tasks 1000000000 --episodes 1", "tasks must be at most 1,000,000"),
        ("collect viv --tasks 2 --episodes 1000000000", "episodes must be at most"),
        ("evaluate viv --tasks 1000000000", "tasks must be at most 1,000,000"),
        ("evaluate viv --seeds 1000000", "seeds must be at most"),
        ("evaluate viv --ppo-episodes 1000000000", "ppo_episodes must be at most"),
        ("evaluate viv --tasks 100000 --seeds 4096", "tasks, seeds and episodes need at least"),
        ("evaluate airfoil --tasks 100000", "tasks, seeds and episodes need at least"),
        ("study --seeds 100000", "seeds must be at most"),
        ("study --episodes 9000000", "one has 15,000,000"),
        ("study --episodes 5000000 --seeds 4096", "seeds, hidden and episodes need at least"),
        ("replay run --starts 1000000", "starts must be at most"),
        ("optimize NACA0012 --batch 1000000000", "batch must be at most"),
        *(
            (f"distill HISTORIES --{name} 1000000000", f"{name.replace('-', '_')} must be at most")
            for name in DISTILL_COUNTS.split()
        ),
        ("distill HISTORIES --width 4096 --layers 64", "width and layers need at least"),
        ("distill HISTORIES --width 1024 --batch 65536", "batch, sequence, width and layers need at least"),
    ],
    ids=lambda text: text[:50],
)
def test_too_large_a_command_is_refused(command, cause, capsys):
    assert run(command) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    "command",
    [
        "train viv --seeds 4096",
        "train viv --seeds 4096 --agent sac",
        "train viv --episodes 10000000",
        "train viv --hidden 2048 2048",
        "evaluate viv --tasks 100000",
        "study --seeds 64",
        "distill HISTORIES --updates 1000000 --batch 256 --width 512 --layers 12",
    ],
)
def test_real_use_is_accepted(command):
    with pytest.raises(Accepted):
        run(command)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (ppo.Config(epochs=10**6), "epochs must be at most"),
        (ppo.Config(episodes=10**7, episodes_per_update=10**7), "episodes_per_update and the episode's steps need"),
        (ppo.Config(max_gradient_norm=1e39), "max_gradient_norm must be at most 3.4e"),
        (ppo.Config(max_gradient_norm=np.array([1, 1e300])), "max_gradient_norm must be at most 3.4e"),
        (ppo.Config(max_gradient_norm=10**10), "max_gradient_norm must be at most 2,147,483,647"),
        (ppo.Config(episodes=10**4, episodes_per_update=10**4, epochs=1000), "epochs and episodes_per_update need"),
        (sac.Config(episodes_per_update=100, buffer=10**6, batch=65_536, steps_per_descent=1), "buffer, batch, "),
        (sac.Config(buffer=10**9), "buffer must be at most"),
        (sac.Config(lookahead=10**6), "lookahead must be at most"),
        (dqn.Config(exploration_episodes=1e39), "exploration_episodes must be at most"),
        (gradient.Config(settling_episodes=1e39), "settling_episodes must be at most"),
    ],
)
def test_too_large_a_learner_is_refused(config, cause, viv):
    env, params = viv
    with pytest.raises(ValueError, match=cause):
        config.check(afcjax.envs.Discretize(env, 3) if isinstance(config, dqn.Config) else env, params)


def test_an_infinite_gradient_norm_still_turns_clipping_off(key, viv):
    config = ppo.Config(episodes=2, hidden=(2,), max_gradient_norm=np.inf)
    assert np.isfinite(ppo.train(key, *viv, config).returns).all()


def test_a_teacher_is_checked_before_any_task_is_prepared(key):
    histories, env = distill.load_histories(HISTORIES), distill.environment_of(HISTORIES)
    with pytest.raises(ValueError, match="hidden must be at most"):
        distill.train(key, histories, env, distill.Config(teacher=(ppo.Config(hidden=(10**5,)),)))


def test_the_manual_states_each_limit_and_each_is_allowed():
    manual = (Path(__file__).parents[2] / "docs" / "scaling.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.*) \| ([\d,]+) \|$", manual, re.MULTILINE)
    stated = {name: int(most.replace(",", "")) for names, most in rows for name in re.findall(r"`(\w+)`", names)}
    assert stated == settings.LIMITS | {"episodes": settings.MOST}
    for name, most in stated.items():
        require_count(name, most)
        with pytest.raises(ValueError, match=f"{name} must be at most {most:,}"):
            require_count(name, most + 1)
