"""Feedback on top of open-loop forcing (residual policy learning; Silver et al. 2018, arXiv:1812.06298)."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from afcjax.agents.networks import Mlp
from afcjax.agents.normalization import Moments
from afcjax.agents.policies import Policy
from afcjax.core.controller import Constant, Controller, Percept, Periodic
from afcjax.envs import Box, Env, Params

MOST_FORCING = 1.5
"""In half-widths of the action's range, from its middle. Forcing that went further could not be corrected."""
MOST_CORRECTION = 4.0
_HIDDEN = (64,)


class Residual(Controller):
    """The action is the forcing plus a network's correction, within the bounds.

    The network reads the observation, its last change, the last action, and the sine and cosine of the forcing's
    phase. It needs the step's number and the last observation, so `rollout` and `LiveController` run it.

    Attributes:
        forcing: The open-loop part, which may reach beyond the bounds.
        feedback: From those features to the correction, in half-widths of the action's range.
        space: The action's bounds.
    """

    forcing: Periodic
    feedback: Policy
    space: Box = struct.field(pytree_node=False)

    @staticmethod
    def feature_count(sensors: int, actions: int) -> int:
        return 2 * sensors + actions + 2

    @classmethod
    def silent(cls, key: PRNGKeyArray, sensors: int, space: Box) -> "Residual":
        """With no forcing, and a network whose output is zero."""
        zeros = np.zeros(space.shape)
        feedback = jax.device_get(_untrained(key, cls.feature_count(sensors, len(zeros)), correction_space(space)))
        return cls(Periodic(zeros, zeros, np.ones(())), feedback, space)  # type: ignore[arg-type]

    def on(
        self, forcing: Constant | Periodic, period: float, observations: np.ndarray, noise: np.ndarray
    ) -> "Residual":
        """On top of this forcing, and scaled for such readings.

        Args:
            period: In steps, of the phase that the network is told under a constant action.
            observations: (episodes, steps, sensors), NaN where they are not valid.
            noise: (sensors,) the standard deviations to expect on top, which the scaling must not blow up.
        """
        if isinstance(forcing, Constant):
            forcing = Periodic(forcing.action, np.zeros(self.space.shape), np.array(period))  # type: ignore[arg-type]
        readings, changes = (
            np.ma.masked_invalid(each).reshape(-1, self.sensors)
            for each in (observations, np.diff(observations, axis=1))
        )
        middle, reach = (np.broadcast_to(each, self.space.shape) for each in (self.space.middle, self.space.reach))
        mean = np.ma.concatenate([readings.mean(axis=0), np.zeros(self.sensors), middle, [0, 0]])
        variances = readings.var(axis=0) + noise**2, changes.var(axis=0) + 2 * noise**2, reach**2, [0.5, 0.5]
        moments = Moments(np.ones(()), mean.filled(0), np.ma.concatenate(variances).filled(1))  # type: ignore[arg-type]
        return self.replace(forcing=forcing, feedback=self.feedback.replace(moments=moments))

    @classmethod
    def from_stored(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any]) -> "Residual":
        feedback = Policy.from_stored(arrays["feedback"], settings["feedback"])
        return cls(Periodic(**arrays["forcing"]), feedback, Box.from_plain(settings["space"]))

    @property
    def settings(self) -> dict[str, Any]:
        """All but its arrays, as plain values."""
        return {"feedback": self.feedback.settings, "space": dataclasses.asdict(self.space)}

    @property
    def sensors(self) -> int:
        return (self.feedback.moments.mean.shape[-1] - self.space.shape[0] - 2) // 2

    def require_fit(self, env: Env, params: Params) -> None:
        self.feedback.require_fit(env, params)
        super().require_fit(env, params)

    def start(self) -> Float[Array, " sensors"]:
        return jnp.zeros(self.sensors)

    def wanted(self, last_observation: Array, percept: Percept) -> Float[Array, " actions"]:
        """The action, before it is brought within the bounds."""
        if len(percept.observation) != self.sensors:
            raise ValueError(f"this controller reads {self.sensors} sensors, not {len(percept.observation)}")
        correction = self.feedback(features(self.forcing, last_observation, percept))
        return corrected(self.forcing, self.space, percept.step, correction)

    def act(self, key: PRNGKeyArray, memory: Array, percept: Percept) -> tuple[Array, Array]:
        return self.space.clip(self.wanted(memory, percept)), jnp.asarray(percept.observation, float)


@jax.jit(static_argnums=(1, 2))
def _untrained(key: PRNGKeyArray, features: int, space: Box) -> Policy:
    return Policy.untrained(key, features, Mlp(_HIDDEN, space.shape[0]), space)


def features(forcing: Periodic, last_observation: Array, percept: Percept) -> Float[Array, " features"]:
    change = jnp.where(percept.step == 0, 0, percept.observation - last_observation)
    phase = forcing.phase(percept.step)
    return jnp.concatenate([percept.observation, change, percept.action, jnp.stack([jnp.sin(phase), jnp.cos(phase)])])


def corrected(forcing: Periodic, space: Box, step: Array, correction: Array) -> Float[Array, " actions"]:
    return space.stretch(jnp.clip(space.shrink(forcing.at(step)), -MOST_FORCING, MOST_FORCING) + correction)


def correction_space(space: Box) -> Box:
    return Box(-MOST_CORRECTION, MOST_CORRECTION, space.shape)
