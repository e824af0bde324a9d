#!/usr/bin/env bash
# Usage: stock_client_test.sh PROTOC GRPC_PYTHON_PLUGIN PYTHON
set -euo pipefail

"$1" --proto_path=proto --plugin=protoc-gen-grpc="$2" \
  --python_out="$TEST_TMPDIR" --grpc_out="$TEST_TMPDIR" proto/tombola/v1/*.proto
PYTHONPATH=$TEST_TMPDIR exec "$3" -B -s tests/server/stock_client_test.py
