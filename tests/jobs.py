"""Running jobs as real processes, alone or as several hosts on this machine's loopback address."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def started(arguments, folder, hosts=1, devices=1, variables=None):
    """The processes of one job, which are ended on leaving. Several get the options that join them.

    `variables` lists each host's own environment variables.
    """
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    folder.mkdir(exist_ok=True)
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    }
    processes = [
        subprocess.Popen(
            [
                sys.executable,
                *arguments,
                *(f"--coordinator {address} --hosts {hosts} --host {host}".split() * (hosts > 1)),
            ],
            cwd=folder,
            env=environment | (variables[host] if variables else {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        for host in range(hosts)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def outputs(processes):
    """What each process printed, once all have succeeded."""
    printed = [process.communicate(timeout=900) for process in processes]
    assert not any(process.returncode for process in processes), [errors[-3000:] for _, errors in printed]
    return [out for out, _ in printed]
