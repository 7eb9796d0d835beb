#!/usr/bin/env bash
# Speed, accuracy and the numerical tests on whatever device the installed JAX uses, the most valuable first.
# It needs no network, stops after 8 minutes, and writes each result to a file in the given folder as it comes.
set -uo pipefail
results=$(realpath -m "${1:-benchmark-work/accelerator}")
mkdir -p "$results"
cd "$(dirname "$0")/.."
export PYTHONUNBUFFERED=1 PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}" XLA_PYTHON_CLIENT_PREALLOCATE=false
deadline=465

record() {
  local name=$1 left=$((deadline - SECONDS))
  shift
  if ((left > 0)) && timeout --signal INT --kill-after 10 "$left" python3 "$@" >"$results/$name.txt" 2>&1; then
    echo "$name: done after $SECONDS s"
  else
    echo "$name: FAILED or cut off after $SECONDS s"
    return 1
  fi
}

status=0
record episodes benchmarks/accelerator.py episodes || status=1
record learners benchmarks/accelerator.py learners || status=1

# Nothing below is timed, and it is mostly compilation, so it runs side by side.
record agreement benchmarks/accelerator.py agreement &
jobs=($!)
record references benchmarks/validation.py references &
jobs+=($!)
record compressible benchmarks/compressible.py references &
jobs+=($!)
record tests -m pytest -n auto --maxprocesses 10 --dist worksteal --verbose --tb short \
  tests/test_accelerators.py tests/test_stored.py tests/runs/test_batching.py tests/agents/test_ppo.py \
  tests/flow/test_{solver,operators}.py tests/envs/test_{airfoil,viv,gradients}.py \
  tests/distill/test_{transformer,on_a_rig}.py tests/shape/test_search.py &
jobs+=($!)
for job in "${jobs[@]}"; do
  wait "$job" || status=1
done
echo "The results are in $results"
exit $status
