#!/usr/bin/env bash
# Usage: run.sh PROGRAM ARGS...
# Runs an Arm program under qemu, and a script as it is. The emulated CPU has only Armv8.0.
set -euo pipefail

export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu QEMU_CPU=cortex-a72
[[ $(head -c 2 "$1") != '#!' ]] || exec "$@"
exec qemu-aarch64 "$@"
