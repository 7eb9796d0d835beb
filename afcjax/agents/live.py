"""A controller outside JAX's loops: one call a step, as a test rig or another simulator needs."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike

from afcjax.core.controller import Controller, Memory, Percept, as_controller
from afcjax.core.spaces import Box


class LiveController:
    """Holds a controller's memory between calls. It compiles when it is made, so the first step is as quick as any.

    Args:
        controller: A `Controller`, or a `jax.numpy` function from the observation to the action.
        sensors: How many readings an observation has.
        actuators: How many entries an action has.
        bounds: The least and the greatest action, each one number or one for each actuator.
        seed: For a controller that acts at random.

    Example:
        live = LiveController(distill.pretrained("airfoil"), sensors=10, actuators=3)
        action = live.begin(observation)
        action = live.step(observation, reward)
    """

    def __init__(
        self,
        controller: Controller | Callable[[Array], Any],
        sensors: int,
        actuators: int,
        bounds: tuple[Any, Any] = (-1, 1),
        seed: int = 0,
    ) -> None:
        key = jax.random.key(seed)
        space = Box(*bounds, (actuators,))
        acting = as_controller(controller, (sensors,))

        # One array goes in, since each argument costs more time than a small network's arithmetic.
        def act(state: tuple[Memory, Array, Array], inputs: Array) -> tuple[Array, tuple[Memory, Array, Array]]:
            memory, step, calls = state
            reward, begins = inputs[-2:]
            step = jnp.where(begins > 0, 0, step + 1)
            percept = Percept(inputs[:sensors], inputs[sensors:-2], reward, step)
            action, memory = acting.act(jax.random.fold_in(key, calls), memory, percept)
            if action.shape != (actuators,):
                raise ValueError(f"this controller's actions have the shape {action.shape}, not {(actuators,)}")
            return space.clip(action), (memory, step, calls + 1)

        self._sensors = sensors
        self._last = np.zeros(actuators, np.float32)
        # Copies, because each step reuses the memory's buffers.
        self._state = jax.tree.map(jnp.array, (acting.start(), np.int32(-1), np.uint32(0)))
        self._act = jax.jit(act, donate_argnums=0).lower(self._state, np.zeros(sensors + actuators + 2, "f4")).compile()
        self._begun = False

    @property
    def memory(self) -> Memory:
        """A copy. `operator.replace(context=live.memory)` is the operator with all that it has learnt here."""
        return jax.tree.map(jnp.array, self._state[0])

    def begin(self, observation: ArrayLike) -> np.ndarray:
        """The first action of an episode, with the actuators at rest. Earlier episodes are remembered."""
        action = self._call(observation, np.zeros_like(self._last), 0.0, True)
        self._begun = True
        return action

    def step(self, observation: ArrayLike, reward: float) -> np.ndarray:
        """The next action, given what the last one led to.

        Raises:
            ValueError: If a reading is missing or not finite. The step is then not remembered.
        """
        if not self._begun:
            raise ValueError("call begin with the first observation before step")
        return self._call(observation, self._last, reward, False)

    def _call(self, observation: ArrayLike, last: np.ndarray, reward: float, begins: bool) -> np.ndarray:
        if np.shape(observation) != (self._sensors,):
            raise ValueError(f"an observation must have the shape {(self._sensors,)}, not {np.shape(observation)}")
        inputs = np.concatenate([observation, last, [reward, begins]], dtype=np.float32)
        if not np.isfinite(inputs).all():
            raise ValueError("the observation and the reward must be finite")
        action, self._state = self._act(self._state, inputs)
        self._last = np.asarray(action, np.float32)
        return self._last.copy()
