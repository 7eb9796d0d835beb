"""Tasks for the controller search, as options of `make("airfoil")`: five fixed ones, and any number drawn at random."""

import numpy as np

from afcjax import envs

FIVE = {
    "default": {},
    "10°": {"alpha": 10.0},
    "28°": {"alpha": 28.0},
    "drag": {"lift_weight": 0.0, "drag_weight": 1.0, "action_weight": 0.02},
    "two jets": {
        "alpha": 12.0,
        "reynolds": 800.0,
        "jet_positions": [0.1, 0.3],
        "probe_positions": [0.05, 0.2, 0.5, 0.8],
    },
}
TEST_SEED = 2027
"""No setting of the search was chosen on tasks from this seed."""
_SLOTS = np.arange(0.06, 0.9, 0.1)
_TAPS = _SLOTS + 0.05


def _jets(random):
    places = random.choice(len(_SLOTS), random.integers(1, 5), replace=False)
    return [
        envs.Jet(
            round(float(_SLOTS[place]), 2),
            "lower" if random.random() < 0.2 else "upper",
            float(random.choice([90, 90, 45, 135])),
        )
        for place in sorted(places)
    ]


def _sensors(random):
    places = sorted(random.choice(len(_TAPS), random.integers(2, 9), replace=False))
    taps = [
        envs.PressureTap(round(float(_TAPS[at]), 2), "lower" if random.random() < 0.2 else "upper") for at in places
    ]
    extras = [[], [], [envs.Forces()], [envs.Probe(1.3, 0.15, "u"), envs.Probe(1.3, 0.15, "v")]]
    return taps + extras[random.integers(len(extras))]


def _reward(random):
    weights = {"drag_weight": round(random.uniform(0, 2), 2), "action_weight": round(random.uniform(0, 0.2), 2)}
    rewards = [
        weights,
        weights,
        {"lift_weight": 0.0, "drag_weight": 1.0, "action_weight": 0.02},
        {"reward": "lift-to-drag"},
        {"reward": "track-lift", "target_lift": round(random.uniform(0.5, 1.2), 2)},
        {"reward": "drag", "power_weight": round(random.uniform(0, 1), 2)},
    ]
    return rewards[random.integers(len(rewards))]


def drawn(seed, count):
    """Sections, angles, Reynolds numbers, jets, sensors and rewards, all on the 96 × 64 grid."""
    tasks = {}
    for number in range(count):
        random = np.random.default_rng([seed, number])
        camber = random.integers(0, 7)
        tasks[f"drawn {number + 1}"] = {
            "airfoil": f"NACA{camber}{random.integers(2, 7) * (camber > 0)}{random.integers(8, 22):02d}",
            "alpha": float(random.integers(6, 29)),
            "reynolds": 50.0 * int(random.integers(6, 23)),
            "actuators": _jets(random),
            "sensors": _sensors(random),
            **_reward(random),
        }
    return tasks
