#!/usr/bin/env bash
# The throughput, the validation tables and the tests, on whatever device the installed JAX uses.
set -euo pipefail
cd "$(dirname "$0")/.."
export XLA_PYTHON_CLIENT_PREALLOCATE=false

python benchmarks/scaling.py throughput
python benchmarks/validation.py references
python benchmarks/compressible.py references
python -m pytest
