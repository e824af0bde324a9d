#!/usr/bin/env bash
# Usage: product_test.sh STAND_IN_TEST PRODUCT...
# No program or library of the product holds the stand-in, or needs a CUDA library to start.
set -euo pipefail

has_stand_in() { grep -q 'CUDA stand-in' "$1"; }

has_stand_in "$1"
shift
for product in "$@"; do
  echo "$product"
  if has_stand_in "$product"; then exit 1; fi
  if readelf --dynamic "$product" | grep 'NEEDED.*libcuda'; then exit 1; fi
done
