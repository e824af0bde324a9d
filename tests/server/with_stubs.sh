#!/usr/bin/env bash
# Usage: with_stubs.sh TEST.py PROTOC GRPC_PYTHON_PLUGIN PYTHON
# Runs a Python test beside stock stubs of the schemas, with the pinned tools on PATH.
set -euo pipefail

"$2" --proto_path=proto --proto_path=server/schema --plugin=protoc-gen-grpc="$3" \
  --python_out="$TEST_TMPDIR" --grpc_out="$TEST_TMPDIR" proto/tombola/v1/*.proto server/schema/*.proto
PATH=$PWD/$(dirname "$4"):$PATH PYTHONPATH=$TEST_TMPDIR exec "$4" -B -s "$1" "${@:5}"
