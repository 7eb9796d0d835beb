"""Fields whose level dwarfs their variations, in single precision."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import afcjax
from afcjax.agents import Constant
from afcjax.solvers.openfoam.precision import in_double_precision, reference_value

pytestmark = pytest.mark.slow

ATMOSPHERE = 101325.0


@pytest.fixture
def creeping(duct):
    """Its pressure varies by a tenth of float32's spacing at one atmosphere."""
    duct.edit("0/U", "uniform (1 0 0)", "uniform (0.0005 0 0)")
    duct.edit("0/p", "internalField uniform 0", f"internalField uniform {ATMOSPHERE}")
    duct.run()
    return duct


def test_absolute_pressure_is_resolved_in_the_observation_and_the_reward(creeping, key):
    forces, probed = (table[3:].reshape(3, 2, -1).mean(axis=1) for table in creeping.alone(0.95))
    gauge = probed[:, 6:] - ATMOSPHERE
    assert gauge.min() > 0 and gauge.max() < 2e-3

    def reward(readings):
        pressure = readings.probes["p"]
        return (pressure[0] - pressure[1]) + (pressure[0] - ATMOSPHERE) + (readings.force[1] - 2 * ATMOSPHERE)

    env, params = creeping.make(reward=reward)
    assert env.references == {"U": 0, "p": ATMOSPHERE}
    episodes = jax.vmap(lambda key: afcjax.rollout(key, env, params, Constant(jnp.zeros(1))))(jax.random.split(key, 2))
    np.testing.assert_allclose(episodes.next_observations[1, :, 6:], gauge, rtol=1e-3)
    np.testing.assert_allclose(episodes.observations[1, 0, 6:], gauge[0], rtol=0.01)
    expected = 2 * gauge[:, 0] - gauge[:, 1] + forces[:, 1] - 2 * ATMOSPHERE
    np.testing.assert_allclose(episodes.rewards[1], expected, rtol=1e-3)
    np.testing.assert_allclose(episodes.info["force"][1, :, 1], 2 * ATMOSPHERE)


def test_a_slow_compressible_flow_has_its_pressure_and_temperature_resolved(duct):
    duct.edit("0/U", "uniform (1 0 0)", "uniform (1e-3 0 0)")
    duct.edit("0/p", "[0 2 -2 0 0 0 0]; internalField uniform 0", "[1 -1 -2 0 0 0 0]; internalField uniform 1e5")
    duct.write(
        "0/T",
        """dimensions [0 0 0 1 0 0 0]; internalField uniform 300;
        boundaryField { ".*" { type zeroGradient; } defaultFaces { type empty; } }""",
    )
    duct.write(
        "constant/thermophysicalProperties",
        """thermoType { type hePsiThermo; mixture pureMixture; transport const; thermo hConst;
                        equationOfState perfectGas; specie specie; energy sensibleEnthalpy; }
        mixture { specie { molWeight 29; } thermodynamics { Cp 1005; Hf 0; } transport { mu 0.1; Pr 1; } }""",
    )
    duct.edit("system/fvSolution", '"U.*"', '"rho.*" { solver diagonal; } "(U|h).*"')
    env, params = duct.make(solver="rhoPimpleFoam", fields=["p", "T"], development_steps=5)
    assert env.references == {"p": 1e5, "T": 300}
    gauge = duct.alone(0.55, "rhoPimpleFoam")[1][-2:, 6:].mean(axis=0) - 1e5
    assert 0 < gauge[1] < gauge[0] < 4e-3
    np.testing.assert_allclose(params.prepared.outputs["probed"][0, :2], gauge, rtol=1e-3)


def test_a_reference_can_be_given(duct):
    plain, shifted = (duct.make(references=given) for given in (None, {"p": 2}))
    assert plain[0].references == {"U": 0, "p": 0}
    change = shifted[1].prepared.outputs["probed"] - plain[1].prepared.outputs["probed"]
    np.testing.assert_allclose(change[0], [0, 0, 0, 0, 0, 0, -2, -2], atol=1e-6)


@pytest.mark.parametrize(
    ("references", "cause"), [({"U": 1}, "scalar fields"), ({"p": np.nan}, "finite number"), (1e5, "must map")]
)
def test_a_reference_that_makes_no_sense_is_refused(duct, references, cause):
    with pytest.raises(ValueError, match=cause):
        duct.make(references=references)


@pytest.mark.parametrize(
    ("lowest", "highest", "reference"),
    [
        (99999.2, 100400.0, 1e5),
        (101325.0, 101327.3, 101325),
        (293.15, 293.15, 293.15),
        (300.000001, 300.000002, 300),
        (-5000.3, -4999.0, -5000),
        (290.0, 310.0, 0),
        (-0.001, 0.001, 0),
        (0.0, 0.0, 0),
    ],
)
def test_only_a_narrow_range_gets_a_reference(lowest, highest, reference):
    assert reference_value(lowest, highest) == reference


def test_double_precision_survives_batching():
    def difference(deviations):
        pressure = deviations + np.float64(ATMOSPHERE)
        return jnp.array([1.0, -1.0]) @ pressure + (pressure[jnp.argmax(pressure)] - ATMOSPHERE)

    batched = jax.jit(jax.vmap(lambda deviations: in_double_precision(difference, deviations)))
    results = batched(jnp.array([[0.002, 0.001], [0.001, 0.004]]))
    assert results.dtype == jnp.float32
    np.testing.assert_allclose(results, [0.003, 0.001], rtol=1e-5)
