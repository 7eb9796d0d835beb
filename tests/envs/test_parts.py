"""Actuators, sensors and rewards of the user's choice."""

import dataclasses
import json
import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import afcjax
from afcjax import envs
from afcjax.agents import Constant, Periodic
from afcjax.envs import Forces, Jet, PressureTap, Probe, Sensor, ShearSensor
from afcjax.envs.identity import differences, identity
from afcjax.envs.timing import Response
from afcjax.solvers import surface
from afcjax.solvers.body import Instruments, Openings, Sites
from afcjax.solvers.protocol import Inputs

build = partial(envs.build, "airfoil", resolution="coarse")
CIRCLE = jnp.asarray(0.5 + np.exp(2j * np.pi * (np.arange(400) + 0.5) / 400) / 2)


def near_target(readings, *, target=1.1):
    return -abs(readings.cl - target) - readings.power


@pytest.fixture(scope="module")
def rig():
    return afcjax.make(
        "airfoil",
        airfoil="NACA4412",
        alpha=4.0,
        reynolds=800.0,
        resolution="coarse",
        episode_steps=12,
        actuators=[Jet(0.1, bounds=(-1, 0)), Jet(0.85, side="lower", angle=45.0, speed=0.5)],
        zero_net_flux=False,
        sensors=[
            PressureTap(0.3),
            PressureTap(0.5, side="lower"),
            Probe(1.3, 0.1, "u"),
            Forces(moment=True),
            ShearSensor(0.02),
            ShearSensor(0.3, side="lower"),
            Probe(1.3, 0.1, "pressure"),
            lambda outputs: outputs["cl"] / outputs["cd"],
        ],
        reward=near_target,
        action_time=0.2,
        lag=0.15,
    )


@pytest.mark.slow
def test_each_sensor_reads_what_it_names_in_the_order_given(rig, key):
    env, params = rig
    step = env.step(key, env.reset(key, params)[1], [-0.5, 1.0], params)
    info = step.info
    upper, lower, u, cl, cd, cm, nose_shear, lower_shear, pressure, ratio = step.observation
    assert env.observation_space(params).shape == (10,)
    wall = np.asarray(params.mesh.wall)
    nose = wall.real.argmin()
    assert upper == pytest.approx(np.interp(0.3, wall.real[nose::-1], info["wall_pressure"][nose::-1]), abs=5e-3)
    assert lower == pytest.approx(np.interp(0.5, wall.real[nose:], info["wall_pressure"][nose:]), abs=5e-3)
    at = env.fields(step.state, params, [(1.3, 0.1)])
    np.testing.assert_allclose([u, pressure], [at.u[0], at.pressure[0]], atol=1e-4)
    np.testing.assert_allclose([cl, cd, cm, ratio], [info["cl"], info["cd"], info["cm"], cl / cd], rtol=1e-5)
    # The flow is attached at both.
    assert nose_shear > 0 and lower_shear > 0
    assert step.reward == pytest.approx(float(-abs(cl - 1.1) - info["power"]), rel=1e-5)


@pytest.mark.slow
def test_jets_keep_their_own_bounds_and_follow_the_lag(rig, key):
    env, params = rig
    assert env.action_time == pytest.approx(0.2)
    np.testing.assert_allclose(env.effect(params, jnp.array([1.0, 1.0])), [0, 0.5])
    state = env.step(key, env.reset(key, params)[1], [-1.0, -1.0], params).state
    np.testing.assert_allclose(state.solution.flow.jets, np.array([-1, -0.5]) * (1 - np.exp(-0.2 / 0.15)), rtol=1e-5)


@pytest.mark.slow
def test_a_rewards_keywords_are_leaves_of_the_params(rig, key):
    env, params = rig

    def total(target):
        return afcjax.rollout(key, env, params.replace(target=target), Constant(jnp.zeros(2))).total

    returns, slopes = jax.vmap(jax.value_and_grad(total))(jnp.array([2.0, 3.0]))
    assert returns[0] - returns[1] == pytest.approx(12, rel=1e-4)
    np.testing.assert_allclose(slopes, -12)


@pytest.mark.slow
def test_power_is_charged_once_and_never_for_nothing(coarse, key):
    forcing = Periodic(jnp.array([-0.5, 0.0, 0.5]), jnp.array([0.4, -0.4, 0.0]), 7.0)
    for reward, weight in ("lift-minus-drag", 1.0), ("drag", 0.0), ("track-lift", 0.9), ("steady-lift", 0.9):
        env, task = build(reward=reward, episode_steps=10)
        params = task.replace(prepared=coarse[1].prepared)
        episode = afcjax.rollout(key, env, params, forcing)
        figures = env.summarize(params, episode.info)
        assert figures["power"] > 0.01
        charged = figures["net_return"] - figures["return_net_of_power"]
        assert charged == pytest.approx(weight * 10 * float(figures["power"]), abs=1e-4), reward
        if reward != "lift-minus-drag":
            assert figures["net_return"] == pytest.approx(float(episode.total), abs=1e-4)


@pytest.mark.slow
def test_the_gradient_by_a_jets_place_and_angle_matches_finite_differences(key):
    with jax.enable_x64(True):
        env, task = build(alpha=4.0, actuators=[Jet(0.4, angle=60.0)], episode_steps=5)
        env = dataclasses.replace(env, solver=dataclasses.replace(env.solver, development_steps=30))

        @jax.jit
        @jax.value_and_grad
        def total(numbers):
            params = env.prepare(task.replace(jet_positions=numbers[:1], jet_angles=numbers[1]))
            return afcjax.rollout(key, env, params, Constant(jnp.ones(1))).total

        at = jnp.array([0.4, 60.0])
        differences_ = [(total(at + step)[0] - total(at - step)[0]) / (2 * step.sum()) for step in np.diag([1e-4, 0.1])]
        np.testing.assert_allclose(total(at)[1], differences_, rtol=0.01)


@pytest.mark.slow
def test_hydrogyms_airfoil_has_its_published_layout_and_baseline(key):
    env, params = afcjax.make("hydrogym-airfoil")
    snapshot = env.snapshot(env.reset(key, params)[1], params)
    from_chord = np.angle(np.asarray(snapshot.actuator_directions) * np.exp(1j * np.radians(20)), deg=True) % 360
    np.testing.assert_allclose(from_chord, [135, 180, 225], atol=1)
    np.testing.assert_allclose(env.effect(params, jnp.ones(3)), 1.3)
    assert afcjax.rollout(key, env, params, Constant(jnp.zeros(3))).rewards.mean() == pytest.approx(1.98, rel=0.03)


def test_the_released_keywords_make_the_same_parts():
    by_keyword = build(jet_positions=[0.1, 0.4], jet_widths=[0.04, 0.08], probe_positions=[0.2, 0.7])
    by_part = build(
        actuators=[Jet(0.1, width=0.04), Jet(0.4, width=0.08)], sensors=[PressureTap(0.2), PressureTap(0.7)]
    )
    assert by_keyword[0] == by_part[0]
    jax.tree.map(np.testing.assert_array_equal, by_keyword[1], by_part[1])
    assert not differences(by_part[0], identity(by_keyword[0]))


def test_other_places_share_a_compilation_and_other_kinds_are_another_problem():
    env = build(sensors=[Probe(1.5, 0.0, "u")])[0]
    moved = build(sensors=[Probe(2.0, 0.5, "u")], actuators=[Jet(0.1, "lower", 30.0), Jet(0.6)])[0]
    assert env == moved and not differences(moved, identity(env))
    for other in {"sensors": [Probe(1.5, 0.0, "v")]}, {"zero_net_flux": False}, {"lag": 0.2}, {"reward": near_target}:
        changed = build(**{"sensors": [Probe(1.5, 0.0, "u")]} | other)[0]
        assert changed != env
        assert differences(changed, json.loads(json.dumps(identity(env)))).keys() == other.keys()


def test_a_controller_refuses_another_side_angle_or_quantity():
    options = {"actuators": [Jet(0.3)], "sensors": [Probe(1.5, 0.0, "u")]}
    controller = Constant(jnp.zeros(1)).made_for(*build(**options))
    for change in {"actuators": [Jet(0.3, "lower")]}, {"jet_angles": 45.0}, {"sensors": [Probe(1.5, 0.0, "v")]}:
        with pytest.raises(ValueError, match="made for"):
            controller.require_fit(*build(**options | change))


def test_a_task_keeps_the_section_that_was_given_to_make():
    env, params = build(airfoil="NACA4418")
    assert env.task(alpha=10.0).thickness == params.thickness
    assert pickle.loads(pickle.dumps(params)).thickness == params.thickness


@pytest.mark.parametrize("seed", range(3))
def test_zero_net_flux_holds_for_any_jets(seed):
    random = np.random.default_rng(seed)
    angles, widths, speeds = random.uniform([10, 0.02, 0.2], [170, 0.1, 2], (4, 3)).T
    profiles = "uniform", "parabolic", "parabolic", "uniform"
    jets = [
        Jet(0.2 * (1 + n), angle=angles[n], width=widths[n], speed=speeds[n], profile=profiles[n]) for n in range(4)
    ]
    env, params = build(actuators=jets)
    velocities = np.asarray(env.effect(params, random.uniform(-1, 1, 4)))
    assert velocities @ (np.sin(np.radians(angles)) * widths * [1, 2 / 3, 2 / 3, 1]) == pytest.approx(0, abs=1e-6)
    assert np.all(abs(velocities) <= speeds + 1e-6) and abs(velocities).max() > 0.05


def test_places_run_smoothly_around_the_nose():
    x = np.array([0.9, 0.5, 0.01, 0.0, 0.0, 0.01, 0.5])
    sides = np.array([1, 1, 1, 1, -1, -1, -1])
    exact = (np.pi - sides * np.arccos(1 - 2 * x) - np.pi / 400) / 2
    np.testing.assert_allclose(surface.place(CIRCLE, jnp.asarray(x), jnp.asarray(sides)), exact, atol=1e-4)


@pytest.mark.parametrize(("start", "end"), [(0.8, 0.8), (0.2, -1.0), (-1.0, -0.3)])
def test_momentum_and_power_are_the_integrals_over_the_slot(start, end):
    jet = Openings(*jnp.array([[0.5], [-1.0], [0.02], [30.0], [1.0]]))
    instruments = Instruments.of(CIRCLE, jnp.zeros(()), jet, Sites())
    loads = {"cl": 0.0, "cd": 0.0, "wall_pressure": jnp.full(400, -2.0), "wall_shear": jnp.zeros(400)}
    found = instruments.outputs(loads, Inputs(jnp.array([start]), jnp.array([end]), False, 0))
    middles = (np.arange(1000) + 0.5) / 1000
    speed = np.outer(start + (end - start) * middles, 1 - (2 * middles - 1) ** 2)
    outflow = 0.02 * np.sin(np.radians(30)) * speed
    momentum = 2 * (outflow * speed).mean()
    assert found["momentum_coefficient"] == pytest.approx(momentum, rel=1e-3)
    assert found["power"] == pytest.approx(abs(outflow * speed**2).mean() + max(-2 * outflow.mean(), 0), rel=1e-3)
    # Pointing down and downstream, it pushes the body up and forward.
    np.testing.assert_allclose([found["jet_cd"], found["jet_cl"]], momentum * np.array([-(3**0.5) / 2, 0.5]), rtol=2e-3)


@pytest.mark.parametrize("seed", range(5))
def test_a_ramp_ends_when_it_is_asked_to(seed):
    random = np.random.default_rng(seed)
    action_time = random.uniform(0.05, 3)
    ramp = random.uniform(0.01, action_time)
    response = Response.of(action_time, 0.1, ramp, None)
    interval = action_time / response.intervals
    assert interval <= 0.1
    times = np.linspace(0, action_time, 2000)
    followed = np.interp(times, interval * np.arange(response.intervals + 1), response.shares)
    np.testing.assert_allclose(followed, np.minimum(times / ramp, 1), atol=0.03)


@pytest.mark.usefixtures("quick_compilation")
def test_viv_takes_a_reward_and_a_sensor_of_the_users(key):
    sensors = [Sensor(lambda outputs: outputs["deviation"][:2], size=2)]
    env, params = afcjax.make("viv", episode_steps=4, sensors=sensors, reward=lambda readings: readings.time)
    episode = afcjax.rollout(key, env, params, Constant(jnp.zeros(1)))
    np.testing.assert_allclose(episode.rewards, [0.5, 1.0, 1.5, 2.0])
    np.testing.assert_allclose(episode.next_observations[:, 1], episode.info["y"], atol=1e-6)


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"actuators": []}, "actuators must be a list of one or more"),
        ({"actuators": Jet(0.1)}, "actuators must be a list"),
        ({"actuators": [PressureTap(0.1)]}, "actuators may hold Jet"),
        ({"actuators": [{"position": 0.1, "angel": 3}]}, "angel"),
        ({"actuators": [{"position": 0.1, "side": "top"}]}, "unknown side 'top'"),
        ({"actuators": [{"position": 0.1, "bounds": [0.5, 1]}]}, "bounds must be"),
        ({"actuators": [{"position": "front"}]}, "jet_positions must"),
        ({"actuators": [Jet(0.1)], "zero_net_flux": True}, "zero_net_flux needs two or more"),
        ({"actuators": [Jet(0.1, angle=200.0)]}, "jet_angles must lie"),
        ({"actuators": [Jet(0.1, angle=0.0), Jet(0.5)]}, "with zero_net_flux"),
        ({"actuators": [Jet(0.002), Jet(0.002, "lower")]}, "must not overlap"),
        ({"actuators": [Jet(0.1, speed=3.0)]}, "jet_speed must lie"),
        ({"jet_angles": [30, 40]}, "jet_angles must have the shape"),
        ({"sensors": [Probe(0.3, 0.0)]}, "outside the body"),
        ({"sensors": [Probe(30.0, 0.0)]}, "within 10 chords"),
        ({"sensors": [Probe(2.0, 0.0, "w")]}, "unknown quantity 'w'"),
        ({"sensors": [PressureTap(0.1), ShearSensor(0.2)], "probe_positions": [0.5]}, "have 2 taps"),
        ({"action_time": 0.0}, "action_time must lie"),
        ({"ramp": 0.5}, "ramp must lie between 0.01 and 0.1"),
        ({"ramp": 0.05, "lag": 0.1}, "only one"),
        ({"reward": lambda readings, *, alpha=0.1: alpha}, "argument alpha"),
        ({"reward": lambda readings: readings.actuators}, "one number"),
        ({"reward": lambda readings: readings.lift}, "no 'lift'; they hold .*cl"),
        ({"reward": near_target, "lift_weight": 2.0}, "unknown setting 'lift_weight'"),
    ],
)
def test_bad_parts_are_refused_by_name_before_any_work(options, cause):
    with pytest.raises(ValueError, match=cause):
        build(**options)


def test_no_class_lies_more_than_two_levels_below_env():
    import afcjax.cli.commands  # noqa: F401 (it loads every package)

    def depths(kind):
        ours = [each for each in kind.__subclasses__() if each.__module__.startswith("afcjax.")]
        return max((1 + depths(each) for each in ours), default=0)

    assert depths(envs.Env) == 2
