"""Sharing out a machine's GPUs among the processes that it runs, so that each GPU has exactly one."""

import os
import socket
import subprocess

import jax
import numpy as np

_VISIBLE_SETTINGS = "jax_cuda_visible_devices", "jax_rocm_visible_devices"
_VISIBLE_VARIABLES = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
_VIEWS = "afcjax/gpus"
_WAIT_MILLISECONDS = 300_000


def are_chosen() -> bool:
    """Whether the user has told JAX which GPUs this process takes."""
    if os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        return True
    return any(jax.config.values[setting] != "all" for setting in _VISIBLE_SETTINGS)


def _listed() -> list[str]:
    """The NVIDIA GPUs that this process's control group may use, each with its UUID."""
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, encoding="utf-8", timeout=120).stdout
    except (OSError, subprocess.TimeoutExpired):
        return []
    return [line for line in listing.splitlines() if line.startswith("GPU ")]


def view() -> tuple[str, int]:
    """A text that is equal for processes which see the same GPUs, and how many those are; 0 if it cannot be told.

    JAX cannot be asked, since it takes memory on every GPU that it finds.
    """
    listed = _listed()
    masks = [os.environ[name] for name in _VISIBLE_VARIABLES if name in os.environ]
    count = len([entry for entry in masks[0].split(",") if entry not in ("", "-1")]) if masks else len(listed)
    return repr((socket.gethostname(), masks, listed)), count


def share(views: list[str], host: int, count: int) -> str | None:
    """Which of its `count` GPUs a host takes, as JAX's settings name them; None if there is none to spare for it."""
    peers = [number for number, seen in enumerate(views) if seen == views[host]]
    if len(peers) == 1:
        return "all"
    own = np.array_split(np.arange(count), len(peers))[peers.index(host)]
    return ",".join(map(str, own)) or None


def share_out(keep_own: bool) -> None:
    """Give this process its share of the GPUs that it sees. All call it, once joined and before any JAX work.

    Args:
        keep_own: This process's GPUs are chosen already, so it only answers the others.
    """
    # Until the devices exist, the coordinator's table is the only way for hosts to talk. JAX has no public name for it.
    from jax._src.distributed import global_state

    client = global_state.client
    host = global_state.process_id
    assert client is not None
    seen, count = view()
    client.key_value_set(f"{_VIEWS}/{host}", seen)
    client.wait_at_barrier(_VIEWS, _WAIT_MILLISECONDS)
    table = dict(client.key_value_dir_get(_VIEWS))
    own = share([table[f"{_VIEWS}/{number}"] for number in range(len(table))], host, count)
    if own is not None and not keep_own:
        for setting in _VISIBLE_SETTINGS:
            jax.config.update(setting, own)
