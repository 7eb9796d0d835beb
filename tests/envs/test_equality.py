"""Environments share a compilation, or a stored job, only if they are the same."""

import copy
import dataclasses
import functools
import logging
import pickle
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Clock

import afcjax
from afcjax import distill, envs, ppo
from afcjax.agents import Constant
from afcjax.core import outline
from afcjax.envs.identity import identity

CLOCK, ONE = Clock(episode_steps=4), jnp.ones(())
pytestmark = pytest.mark.usefixtures("quick_compilation")


class Paying(envs.Wrapper):
    """Each step earns the number that `rate` holds, in whichever form."""

    def step(self, key, state, action, params):
        rate = self.rate() if callable(self.rate) else getattr(self.rate, "value", self.rate)
        return super().step(key, state, action, params)._replace(reward=sum(map(jnp.sum, jax.tree.leaves(rate))))


class Plain(Paying):
    def __init__(self, env, rate):
        super().__init__(env)
        self.rate = rate


@dataclass(frozen=True)
class Declared(Paying):
    rate: Any


@dataclass(frozen=True)
class Uncompared(Paying):
    rate: Any = field(compare=False)


class Holder:
    def __init__(self, value):
        self.value = value

    def get(self):
        return self.value


DATA = {
    "number": float,
    "numpy": lambda rate: np.array([rate, 0.0]),
    "large": lambda rate: np.pad([rate], (9000, 9000)),
    "jax": lambda rate: jnp.array([0.0, rate]),
    "nested": lambda rate: {"rates": [0.0, (rate,)]},
    "object": Holder,
    "namespace": lambda rate: SimpleNamespace(value=rate),
    "partial": lambda rate: functools.partial(float, rate),
    "method": lambda rate: Holder(rate).get,
}
FUNCTIONS = {
    "closure": lambda rate: lambda: rate,
    "default": lambda rate: lambda value=rate: value,
    "constant": lambda rate: eval(f"lambda: {rate}"),
    "global": lambda rate: eval("lambda: rate", {"rate": rate}),
    "jitted": lambda rate: jax.jit(lambda: rate),
}
FORMS = DATA | FUNCTIONS


def earned(env):
    return afcjax.rollout(jax.random.key(0), env, ONE, Constant(jnp.zeros(1))).rewards[0]


@pytest.mark.parametrize("kind", [Plain, Declared, Uncompared])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_value_of_an_attribute_gives_its_own_result_and_identity(kind, form):
    rates = np.random.default_rng(0).uniform(1, 9, 2).tolist()
    first, second = (envs.AutoReset(kind(CLOCK, form(rate))) for rate in rates)
    np.testing.assert_allclose([earned(first), earned(second)], rates, rtol=1e-6)
    assert first != second
    assert identity(second) != identity(first) == identity(envs.AutoReset(kind(CLOCK, form(rates[0]))))


@pytest.mark.parametrize("kind", [Plain, Declared])
@pytest.mark.parametrize("form", DATA.values(), ids=DATA)
def test_equal_values_and_copies_share_one_trace(kind, form):
    env, traces = kind(CLOCK, form(2.0)), []
    traced = jax.jit(lambda env: traces.append(env))
    traced(env)
    for same in kind(CLOCK, form(2.0)), copy.deepcopy(env), pickle.loads(pickle.dumps(env)):
        traced(same)
        assert (same, hash(same)) == (env, hash(env))
    assert len(traces) == 1


def test_a_change_after_the_first_use_counts():
    env, rate = Plain(CLOCK, 1.0), 5.0
    assert earned(env) == 1
    env.rate = np.array([2.0])
    assert earned(env) == 2
    env.rate[0] = 3
    assert earned(env) == 3
    env.rate = lambda: rate
    assert earned(env) == 5
    rate = 6.0
    assert earned(env) == 6


def test_a_dataclass_wrapper_has_the_wrapped_environments_length(viv):
    @dataclass(frozen=True)
    class Checked(Declared):
        def __post_init__(self):
            assert self.rate > 0

    env = dataclasses.replace(Checked(viv[0], 1.0), rate=2.0)
    assert (env.episode_steps, env.cheap, env.rate) == (200, True, 2)
    assert Declared(CLOCK, 1.0, episode_steps=9).episode_steps == 9


def test_an_attribute_may_be_traced():
    np.testing.assert_array_equal(jax.vmap(lambda rate: earned(Plain(CLOCK, rate)))(jnp.array([2.0, 3.0])), [2, 3])
    assert jax.grad(lambda rate: earned(Declared(CLOCK, rate**2)))(3.0) == 6


def test_what_cannot_change_is_read_once(viv, monkeypatch):
    table = np.ones(outline.LARGE_BYTES)
    wrapped = Plain(viv[0], (table, jnp.ones(3), jax.random.key(0)))
    hashes = hash(viv[0]), hash(wrapped)
    monkeypatch.setattr(outline, "_digest", pytest.fail)
    assert hash(wrapped) == hashes[1]
    monkeypatch.setattr(outline.Outliner, "__call__", pytest.fail)
    assert hash(viv[0]) == hashes[0]
    with pytest.raises(ValueError, match="read-only"):
        table[0] = 2


def test_a_logger_a_log_and_a_cycle_leave_it_the_same():
    log = []
    env = Plain(CLOCK, lambda: log.append("traced") or 2.0)
    env.logger, env.own_step = logging.getLogger("rig"), env.step
    assert (earned(env), earned(env), log) == (2, 2, ["traced"])
    assert "environment_fields" in identity(env)


@pytest.mark.parametrize("wrap", [lambda env: env, envs.AutoReset], ids=["bare", "wrapped"])
@pytest.mark.parametrize("passed", ["traced", "static", "nested", "returned"])
def test_the_settings_given_to_make_hold_under_jit(wrap, passed, key, request):
    def mass(env):
        return env.sample_tasks(key, 1).mass_ratio[0]

    inner, same = jax.jit(mass), jax.jit(lambda env: env)
    read = {
        "traced": inner,
        "static": jax.jit(mass, static_argnums=0),
        "nested": jax.jit(lambda env: inner(env)),
        "returned": lambda env: mass(same(env)),
    }[passed]
    # No other test may have read these recipes.
    masses = np.random.default_rng(list(request.node.name.encode())).uniform(4, 6, 3).tolist()
    found = [read(wrap(envs.build("viv", mass_ratio=each)[0])) for each in masses]
    np.testing.assert_allclose(found, masses, rtol=1e-6)


def test_a_sweep_over_the_settings_of_make_compiles_once(key):
    chex.clear_trace_counter()

    @jax.jit
    @chex.assert_max_traces(n=1)
    def learnt(env, params):
        return jax.vmap(lambda key: ppo.train(key, env, params, ppo.Config(episodes=1, hidden=())).returns)(key[None])

    first, second = (learnt(*afcjax.make("viv", mass_ratio=mass, episode_steps=4)) for mass in (4.25, 5.75))
    assert first != second


def test_a_job_does_not_resume_across_a_change(key, tmp_path):
    def collect(rate):
        return distill.collect(key, Plain(CLOCK, rate), jnp.ones(2), ppo.Config(episodes=1, hidden=()), tmp_path)

    assert collect(2.0).returns.tolist() == collect(2.0).returns.tolist() == [[8], [8]]
    with pytest.raises(ValueError, match="other environment_fields"):
        collect(3.0)


def test_identity_tells_apart_code_and_changed_built_in_environments(viv):
    def paying(amount):
        class Fixed(Paying):
            def rate(self):
                return amount

        return identity(Fixed(CLOCK))

    assert paying(1.0) == paying(1.0) != paying(2.0)
    assert identity(dataclasses.replace(viv[0], solver=dataclasses.replace(viv[0].solver, interval=0.25))) != identity(
        viv[0]
    )
    assert identity(dataclasses.replace(viv[0], batch_width=1)) == identity(viv[0])


def test_identity_is_the_same_in_another_process():
    found = [identity(Plain(CLOCK, form(2.0))) for form in FORMS.values()]
    script = "from test_equality import *; print([identity(Plain(CLOCK, form(2.0))) for form in FORMS.values()])"
    folders = [str(folder) for folder in Path(__file__).parents[:2]]
    command = [sys.executable, "-c", f"import sys; sys.path += {folders}; {script}"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == str(found)


NOISY = {"sensor_noise": 0.1}
FORMAT_1 = {
    "viv": {"time_step": 0.5, "substeps": 1, "observe_wake": True, "settings": NOISY},
    "airfoil": {"resolution": "standard", "settings": NOISY},
    "cylinder": {"resolution": "standard", "settings": NOISY},
    "synthetic-jet": {
        "preset": "paper",
        "resolution": "standard",
        "action_time": 4.33,
        "placement": "full",
        "variables": "both",
        "suction": False,
        "settings": {"lift_weight": 0.0, "lift_size_weight": 0.2, **NOISY},
    },
}


@pytest.mark.parametrize("name", FORMAT_1)
def test_built_in_environments_keep_their_identity_of_format_1(name):
    env = envs.build(name, episode_steps=7, sensor_noise=0.1)[0]
    assert identity(env) == {"environment": {"name": name, **FORMAT_1[name]}, "episode_steps": 7}


def test_built_in_wrappers_keep_their_identity_of_format_1(viv):
    wrapped = envs.Discretize(envs.ActuatorDelay(envs.SensorNoise(viv[0], 0.1), 2), 3)
    assert identity(wrapped)["environment_fields"] == "573a856d483c4b0b"
