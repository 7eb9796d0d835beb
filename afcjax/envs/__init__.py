"""The control problems and their parts, as pure functions over explicit pytrees. They know nothing of learners."""

from afcjax.core.env import Env, Params, State, Step, stack_tasks
from afcjax.core.from_gymnax import as_env
from afcjax.core.spaces import Box, Discrete
from afcjax.core.wrappers import AutoReset, Discretize, Wrapper
from afcjax.envs import rewards
from afcjax.envs.actuators import Gains, Jet
from afcjax.envs.flow_env import FlowEnv
from afcjax.envs.hardware import ActuatorDelay, ObservationHistory, PowerPenalty, RateLimit, SensorNoise
from afcjax.envs.making import build, build_for, make, options_of, rebuild
from afcjax.envs.rewards import Readings
from afcjax.envs.sensors import Forces, PressureTap, Probe, Sensor, Sensors, ShearSensor

__all__ = [
    "ActuatorDelay",
    "AutoReset",
    "Box",
    "Discrete",
    "Discretize",
    "Env",
    "FlowEnv",
    "Forces",
    "Gains",
    "Jet",
    "ObservationHistory",
    "Params",
    "PowerPenalty",
    "PressureTap",
    "Probe",
    "RateLimit",
    "Readings",
    "Sensor",
    "SensorNoise",
    "Sensors",
    "ShearSensor",
    "State",
    "Step",
    "Wrapper",
    "as_env",
    "build",
    "build_for",
    "make",
    "options_of",
    "rebuild",
    "rewards",
    "stack_tasks",
]
