#!/usr/bin/env bash
# Usage: pytest.sh PYTHON ARGS...
set -euo pipefail

python=${1:?no Python was given; tools/test-install runs these tests}
PYTHONPATH=$PWD/tests/docs exec "$python" -B -m pytest -q -p no:cacheprovider tests/install "${@:2}"
