#!/usr/bin/env bash
# Usage: exports_test.sh LIBTOMBOLA LIBTOMBOLA_GRPC
# The two libraries export the same functions, so nothing of gRPC's or protobuf-c's leaks out.
set -euo pipefail

exports() { nm --dynamic --defined-only --extern-only "$1" | awk '{print $NF}' | sort; }

[[ $(exports "$2") == *tombola_open* ]]
diff <(exports "$1") <(exports "$2")
