from importlib import resources
from pathlib import Path

import jax.numpy as jnp
import pytest

from afcjax import distill


@pytest.fixture(scope="module")
def operator():
    return distill.pretrained("airfoil")


def test_it_is_small_and_says_how_it_was_made(operator):
    files = Path(str(resources.files("afcjax.distill") / "shipped" / "airfoil")).rglob("*")
    assert sum(file.stat().st_size for file in files if file.is_file()) < 5e6
    assert {"environment", "tasks", "episodes", "seed", "config", "validation_return"} <= set(operator.provenance)
    with pytest.raises(ValueError, match="there is one for airfoil"):
        distill.pretrained("wing")


def test_it_gains_half_again_on_a_new_section(operator, coarse, key):
    assert distill.evaluate(key, operator, *coarse, episodes=2).returns[-1] > 1.5 * 135


@pytest.mark.parametrize("section", ["NACA0006", "NACA0012", "NACA4412", "NACA9424", "NACA23012"])
def test_it_covers_ordinary_sections(operator, coarse, section):
    for alpha, reynolds in (14, 600), (24, 1400):
        assert operator.outside(coarse[0], coarse[0].task(section, alpha=alpha, reynolds=reynolds)) == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("thickness", 0.3),
        ("camber", -0.03),
        ("alpha", 10.0),
        ("reynolds", 300.0),
        ("jet_positions", jnp.array([0.1, 0.5, 0.75])),
        ("probe_positions", jnp.linspace(0.1, 0.9, 10)),
        ("action_weight", 0.0),
        ("lift_to_drag_weight", 1.0),
        ("wiring", -jnp.eye(3)),
    ],
)
def test_it_names_what_lies_outside_its_training(operator, coarse, name, value):
    (reason,) = operator.outside(coarse[0], coarse[1].replace(**{name: value}))
    assert reason.startswith(name)
