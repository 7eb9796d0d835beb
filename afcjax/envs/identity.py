"""What a stored job keeps of its environment, so that it resumes only on the same one."""

import dataclasses
import hashlib
import json
from typing import Any

from afcjax.envs.protocol import Env


def identity(env: Env) -> dict[str, Any]:
    """Its recipe. A wrapper or a user's own class has none, and gets a digest of its fields, which reveals none."""
    known = {"environment": dict(env.recipe), "episode_steps": env.episode_steps}
    if env.recipe:
        return known
    return known | {"environment_fields": hashlib.sha256(json.dumps(_outline(env)).encode()).hexdigest()[:16]}


def _outline(value: Any) -> Any:
    if isinstance(value, Env) and value.recipe:
        return json.dumps(identity(value), sort_keys=True)
    if dataclasses.is_dataclass(type(value)):
        fields = [field.name for field in dataclasses.fields(value) if field.compare and field.name != "batch_width"]
        return [type(value).__name__, *(_outline(getattr(value, name)) for name in fields)]
    if isinstance(value, tuple):
        return list(map(_outline, value))
    # Any other object's text may hold its address, which differs from run to run.
    return value if isinstance(value, int | float | str) else type(value).__name__
