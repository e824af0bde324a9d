#!/usr/bin/env bash
# Usage: run.sh cpu_runner|gpu_runner|server|upstream [PYTEST FLAGS...]
set -euo pipefail

: "${VLLM:?tools/test-vllm runs these tests}"
# shellcheck source=/dev/null
source tools/toolchain/vllm.env
# vLLM would spend longer compiling its own sampler than the tests take.
export PYTHONPATH=$PWD/client/python/site TOMBOLA_VLLM=1 TORCHDYNAMO_DISABLE=1
here=$PWD/tests/vllm suite=$1
shift
case $suite in
  cpu_runner) files=("$here/test_plugin.py" "$here/test_engine.py" "$here/test_configurations.py") ;;
  gpu_runner)
    export PYTHONPATH=$PYTHONPATH:$VLLM/triton TRITON_INTERPRET=1 CUDA_VISIBLE_DEVICES=
    files=("$here/test_engine.py" "$here/test_gpu_runner.py")
    ;;
  server)
    export PYTHONPATH=$PYTHONPATH:$PWD/tests/docs
    files=("$here/test_server.py")
    ;;
  upstream)
    export PYTHONPATH=$PYTHONPATH:$here
    mapfile -t files < <(grep -v '^#' "$here/upstream.txt")
    files+=(-p upstream)
    cd "$VLLM/source"
    ;;
esac
exec python3 -s -m pytest -q -p no:cacheprovider --disable-warnings \
  --basetemp="$TEST_TMPDIR/pytest" "${files[@]}" "$@"
