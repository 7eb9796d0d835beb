"""The airfoil problem on the real pimpleFoam. benchmarks/bridge.py has the finer meshes' accuracy."""

import csv
import json
import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import afcjax
from afcjax import distill, envs, geometry, gradient, openfoam, ppo, workflows
from afcjax.agents import Constant, Periodic
from afcjax.cli import main
from afcjax.solvers.openfoam import airfoil_case, folders, pool
from afcjax.solvers.openfoam.section_solver import RESOLUTIONS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("installation", "quick_compilation")]
BLOW = jnp.array([-1.0, 0.0, 1.0])


def check_mesh(section, resolution, case):
    points = RESOLUTIONS[resolution][0].points(geometry.conformal_map(geometry.load(section))).astype(np.complex64)
    airfoil_case.write_case(
        case, points, np.eye(2, len(points), 10), np.zeros(0), 20.0, 1000.0, time_step=0.01, steps=10, force_limit=20.0
    )
    printed = openfoam.run("checkMesh", case)
    assert "Mesh OK" in printed, (section, [line for line in printed.splitlines() if "***" in line])


@pytest.mark.parametrize(
    ("section", "resolution"), [("NACA0002", "standard"), ("NACA9440", "coarse"), ("NACA23012", "fine")]
)
def test_extreme_sections_pass_check_mesh(section, resolution, tmp_path):
    check_mesh(section, resolution, tmp_path)


def test_every_public_file_passes_check_mesh(airfoil_folder, tmp_path):
    with (airfoil_folder / "index.csv").open(encoding="utf-8") as index:
        files = [airfoil_folder / row["name"] for row in csv.DictReader(index)]
    loadable = [file for file in files if file.stem not in ("s1221", "naca1", "naca4412")]
    assert len(loadable) > 30
    for file in loadable:
        check_mesh(file, "coarse", tmp_path / file.stem)


def test_it_agrees_with_the_native_solver_as_far_as_coarse_meshes_can(foam, coarse, key):
    forcing, runs = Periodic(0 * BLOW, BLOW, jnp.array(4.0)), []
    for env, params in foam, coarse:
        runs.append(afcjax.rollout(key, envs.rebuild(env.recipe, 100), params, forcing))
    ours, native = runs
    assert foam[1].prepared.means["cd"] == pytest.approx(0.440, rel=0.1)
    assert ours.total == pytest.approx(float(native.total), rel=0.25)
    # Fast forcing sets the pressure of the jets' acceleration apart from the shedding, whose phase differs.
    responses = [
        (run.next_observations * np.cos(np.pi * (np.arange(100) - 0.5) / 2)[:, None]).mean(axis=0) for run in runs
    ]
    assert np.corrcoef(responses)[0, 1] > 0.9
    np.testing.assert_array_equal(ours.info["jets"], native.info["jets"])
    for name in "jet_cl", "jet_cd":
        np.testing.assert_allclose(ours.info[name], native.info[name], atol=1e-3)


def test_each_jet_delivers_its_flow_rate(foam, key, tmp_path):
    env, params = foam
    state = env.reset(key, params)[1]
    for _ in range(2):
        state = env.step(key, state, jnp.array([1.0, 0.0, 0.0]), params).state
    env.export(state, tmp_path / "case", every=1, frames=1)
    assert (tmp_path / "case" / "case.foam").exists() and len(folders.times(tmp_path / "case")) == 1
    rates = [
        openfoam.run("postProcess", tmp_path / "case", "-func", f"flowRatePatch(name=jet{jet})") for jet in (1, 2, 3)
    ]
    inflows = [-float(printed.split("of phi = ")[1].split()[0]) for printed in rates]
    # The last time that is written is one solver step short of the action's end, where the jets are already steady.
    np.testing.assert_allclose(inflows, np.array([2, -1, -1]) / 3 * 0.05 * 2 / 3, rtol=1e-4)


def test_a_state_always_stands_for_one_flow(foam, key):
    env, params = foam
    observation, start = env.reset(key, params)
    middle = env.step(key, start, BLOW, params).state
    first, other = (env.step(key, middle, action, params) for action in (BLOW, -BLOW))
    assert abs(first.reward - other.reward) > 0.01
    chex.assert_trees_all_equal(env.step(key, middle, BLOW, params), first)
    pool.pool(env.solver.bridge.settings).interrupt()
    chex.assert_trees_all_equal(env.step(key, middle, BLOW, params), first)
    chex.assert_trees_all_equal(env.reset(key, env.prepare(params)), (observation, start))
    unknown = middle.replace(solution=middle.solution.at[-1].add(1))
    with pytest.raises(Exception, match="from another process"):
        jax.block_until_ready(env.step(key, unknown, BLOW, params))


def test_a_batch_equals_each_alone_and_keeps_to_its_limit(foam, key, monkeypatch):
    env, params = foam
    shared, busy = pool.pool(env.solver.bridge.settings), []
    reach = pool._reach
    monkeypatch.setattr(pool, "_reach", lambda *step: busy.append(len(shared._busy)) or reach(*step))
    keys, actions = jax.random.split(key, 3), jnp.array([[0.3, 0, 0], [0, 0.4, 0], [0, 0, 0.5]])
    together = jax.vmap(lambda key, action: afcjax.rollout(key, env, params, Constant(action)).total)(keys, actions)
    assert len(set(together.tolist())) == 3 and max(busy) == 2
    shared.interrupt()
    assert afcjax.rollout(keys[1], env, params, Constant(actions[1])).total == pytest.approx(
        float(together[1]), rel=1e-5
    )


def test_the_learners_and_the_operator_work_unchanged(foam, key):
    env, params = foam
    result = jax.vmap(ppo.train, (0, None, None, None))(jax.random.split(key, 2), env, params, ppo.Config(episodes=3))
    assert np.isfinite(result.returns).all() and len(np.unique(result.returns)) == 6
    operator, long = distill.pretrained("airfoil"), envs.rebuild(env.recipe, 100)
    assert operator.outside(env, params) == []
    free = 100 * (0.882 - 0.440 / 2)
    assert distill.evaluate(key, operator, long, params, episodes=1).returns[0] > 1.2 * free


def test_control_finds_a_gain_and_scores_it_on_openfoam(foam, tmp_path):
    # In so short an episode, the jets would not earn their price.
    problem = foam[0], foam[1].replace(action_weight=0.0)
    result = workflows.control(problem, budget=20, out=tmp_path)
    off, on = result.scores["uncontrolled"], result.scores["controlled"]
    assert on.returns.shape == (3,) and on.gain(off).mean > 0 and result.episodes < 25
    again = afcjax.evaluate(
        jax.random.key(0), *problem, {"": result.controller}, jax.random.wrap_key_data(on.starts[:1])
    )
    assert again[""].mean == pytest.approx(on.returns[0], rel=1e-3)
    assert "<canvas" not in result.page.read_text(encoding="utf-8")


def test_a_gradient_is_refused(foam, key):
    env, params = foam
    with pytest.raises(ValueError, match="OpenFOAM gives no gradient"):
        jax.grad(lambda action: afcjax.rollout(key, env, params, Constant(action)).total)(BLOW)
    with pytest.raises(ValueError, match="OpenFOAM gives no gradient"):
        gradient.train(key, env, params)


def test_simulate_and_replay(foam, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command):
        assert main([*command.split(), "--resolution", "coarse", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    forces = run("simulate NACA0012 --alpha 0 --reynolds 500 --solver openfoam --development-time 3")
    assert (forces["cl"], forces["cd"]) == pytest.approx((0, 0.176), abs=0.01) and forces["strouhal"] is None
    run("train airfoil --episodes 1 --seeds 1 --episode-steps 12 --hidden 4 --compare --out run")
    replayed = run("replay run --solver openfoam --development-time 18 --starts 2 --out case")
    assert replayed["uncontrolled"]["cd"] == pytest.approx(0.44, rel=0.15)
    assert replayed["controlled"]["return"] != replayed["original"]["controlled"]["return"]
    assert len(folders.times(tmp_path / "case")) == 1 + 12 // 2
    assert "externalCoupled" not in (tmp_path / "case" / "system" / "controlDict").read_text()
    openfoam.run("foamToVTK", tmp_path / "case", "-latestTime")
    assert list((tmp_path / "case").rglob("internal.vtu"))


def test_the_synthetic_jet_on_rho_pimple_foam_reads_and_answers_as_the_native_one(key):
    options = {"preset": "feedback", "resolution": "coarse", "episode_steps": 30}
    runs = []
    for solver in {"solver": "openfoam", "development_time": 45}, {}:
        env, params = afcjax.make("synthetic-jet", **options, **solver)
        runs.append(afcjax.rollout(key, env, params, Constant(jnp.array([-1.0]))))
    # Two whole shedding periods, whose phases differ.
    means = [jax.tree.map(lambda leaf: leaf[10:].mean(axis=0), (run.info, run.next_observations)) for run in runs]
    for name in "cl", "cd", "jet_cl":
        assert means[0][0][name] == pytest.approx(float(means[1][0][name]), rel=0.04)
    np.testing.assert_allclose(means[0][1], means[1][1], atol=0.15)


def test_the_fine_mesh_is_stable_at_the_trailing_edge(tmp_path):
    layout, time_step = RESOLUTIONS["fine"]
    points = layout.points(geometry.conformal_map(geometry.load("NACA0012")))
    options = {"time_step": time_step, "steps": 20, "force_limit": 20.0}
    airfoil_case.write_case(tmp_path, points, np.eye(1, len(points), 100), np.zeros(0), 6.0, 1000.0, **options)
    with (tmp_path / "system" / "controlDict").open("a") as file:
        file.write(f"endTime {8 * time_step};\n")
    courant = re.findall(r"Courant Number.*max: (\S+)", openfoam.run("pimpleFoam", tmp_path))
    assert np.all(np.diff(np.array(courant, float)) <= 0)
