"""Metrics as training goes, and what the learners show of themselves."""

import csv
import pydoc
import struct

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from tensorboardX.proto.event_pb2 import Event
from toys import Tracking, TrackingParams

import afcjax
from afcjax import distill, ppo, workflows
from afcjax.agents import CsvLog, TensorBoardLog
from afcjax.runs import stages

pytestmark = pytest.mark.usefixtures("quick_compilation")

ENV = Tracking(episode_steps=8)
TASK = TrackingParams(jnp.array(0.8), jnp.array(1.0), jnp.array(-1.0))


def read_csv(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def read_events(folder, tag):
    """The tag's value at each step. A record is its length, a checksum, the event and another checksum."""
    values = {}
    for path in sorted(folder.iterdir()):
        data = path.read_bytes()
        while data:
            (size,) = struct.unpack("<Q", data[:8])
            event = Event.FromString(data[12 : 12 + size])
            values.update((event.step, value.simple_value) for value in event.summary.value if value.tag == tag)
            data = data[16 + size :]
    return values


@pytest.mark.slow
def test_each_update_is_reported_as_it_ends_and_learning_is_unchanged(key, tmp_path):
    config = ppo.Config(episodes=6, episodes_per_update=2, hidden=(), learning_rate=0.05)
    written = []
    logs = [CsvLog(tmp_path / "log.csv"), TensorBoardLog(tmp_path / "events")]
    result = ppo.train(key, ENV, TASK, config, log=[*logs, lambda _: written.append(read_csv(tmp_path / "log.csv"))])
    unlogged = ppo.train(key, ENV, TASK, config)
    chex.assert_trees_all_close(result.replace(metrics={"kl": result.metrics["kl"]}), unlogged, rtol=1e-4, atol=1e-5)
    assert list(map(len, written)) == [1, 2, 3]
    for name, values in (result.metrics | {"return": result.returns.reshape(3, 2).mean(axis=1)}).items():
        np.testing.assert_allclose([float(row[name]) for row in written[-1]], values, rtol=1e-6)
        np.testing.assert_allclose([read_events(tmp_path / "events", name)[16 * n] for n in (1, 2, 3)], values, 1e-6)
    assert result.metrics["entropy"][0] == pytest.approx(config.log_std + np.log(2 * np.pi * np.e) / 2)
    assert result.metrics["explained_variance"][0] == pytest.approx(0, abs=1e-5)
    assert 0 < result.metrics["clip_fraction"][0] < 1
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(lambda key: ppo.train(key, ENV, TASK, config, log=print))(key)


def test_a_csv_log_goes_on_from_where_a_training_resumes_and_spares_other_files(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("update,loss\n1,0.5\n2,0.25\n1")
    CsvLog(path)({"update": 2, "loss": np.nan})
    assert path.read_text() == "update,loss\n1,0.5\n2,\n"
    with pytest.raises(ValueError, match="choose another file"):
        CsvLog(path)({"update": 1, "kl": 0.0})


@pytest.mark.slow
def test_a_run_with_its_own_network_resumes_with_each_update_logged_once(tmp_path, monkeypatch):
    def train(rate=1e-2, **options):
        settings = {"network": nn.GRUCell(2), "optimizer": optax.adamw(optax.linear_schedule(rate, 0, 99))}
        return workflows.train(
            (ENV, TASK), tmp_path, agent="gradient", episodes=5, seeds=2, compare=(), settings=settings, **options
        )

    def stop(label, done, total):
        if done == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(stages, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(progress=stop, tensorboard=True)
    assert len(read_csv(tmp_path / "metrics.csv")) == 6
    with pytest.raises(ValueError, match="other settings"):
        train(rate=0.1)
    run = train(tensorboard=True)
    rows = read_csv(tmp_path / "metrics.csv")
    np.testing.assert_allclose([float(row["return"]) for row in rows], run.returns.T.ravel())
    np.testing.assert_allclose(list(read_events(tmp_path / "tensorboard", "return/seed_1").values()), run.returns[1])
    seen = jnp.linspace(4, 6, 8)[:, None]
    expected = afcjax.runs.take(run.controllers, 1)(seen)
    for network in None, nn.GRUCell(2):
        np.testing.assert_allclose(afcjax.load_controller(tmp_path, 1, network)(seen), expected, atol=1e-6)


def test_reprs_fit_on_a_screen_and_help_names_the_learner(key):
    config = ppo.Config(optimizer=optax.adamw(1e-3))
    result = jax.eval_shape(lambda: ppo.train(key, ENV, TASK, ppo.Config(), record=True))
    episode = afcjax.agents.Episode(*7 * [np.zeros((200, 3))])
    for value in config, result, result.state, result.controller, episode, distill.pretrained("airfoil"):
        lines = repr(value).splitlines()
        assert len(lines) <= 24
        assert max(map(len, lines)) <= 120
    assert "returns=float32[100]" in repr(result)
    text = pydoc.plain(pydoc.render_doc(ppo.train))
    assert "function train in module afcjax.agents.ppo" in text
    assert "proximal policy optimization" in text
