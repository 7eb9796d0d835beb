"""PPO and DQN beside Rejax and Stable-Baselines3 on the `viv` problem, with equal hyperparameters and cores.

    pip install -e . && python benchmarks/peers.py [speed] [returns] [--agents 1024]      (both by default)

The peers are installed into .venv-peers on first use, with this checkout and the running Python's jax, and the
benchmark runs there. Rates are environment steps a second of wall time, without compilation.
"""

import argparse
import importlib.metadata
import importlib.util
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PEERS = ["rejax==0.1.3", "gymnax==0.0.9", "stable-baselines3>=2.7", "botorch>=0.16"]


def run_with_peers():
    home = ROOT / ".venv-peers"
    python = home / "bin" / "python"
    stamp = home / "installed"
    if not stamp.exists() or stamp.read_text() != str(PEERS):
        venv.create(home, with_pip=True)
        same_jax = f"jax=={importlib.metadata.version('jax')}"
        subprocess.run([python, "-m", "pip", "install", "--quiet", "--editable", ROOT, same_jax, *PEERS], check=True)
        stamp.write_text(str(PEERS))
    return subprocess.call([python, *sys.argv])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["speed", "returns"])
    parser.add_argument("--agents", type=int, default=1024)
    options = parser.parse_args()
    if not all(map(importlib.util.find_spec, ("rejax", "stable_baselines3"))):
        sys.exit(run_with_peers())

    import afcjax

    afcjax.use_all_cores()
    import peer_races
    from common import hardware

    print(hardware())
    for table in options.tables:
        getattr(peer_races, table)(options.agents)
