#!/usr/bin/env bash
# Usage: newest_transformers.sh PYTHON FOLDER [PYTEST FLAGS...]
# Runs the adapter's tests again, with the packages in $NEWEST_TRANSFORMERS ahead of the pinned ones.
set -euo pipefail

exec tests/python/pytest.sh "$1" -o "pythonpath=${NEWEST_TRANSFORMERS:?run tools/test-models}" \
  "$2/test_generate.py" "$2/test_generation_config.py" "$2/test_beams.py" "${@:3}"
