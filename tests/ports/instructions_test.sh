#!/usr/bin/env bash
# Usage: instructions_test.sh COUNTED_DRAWS
# The hot loops are vectorised on Arm: qemu logs each instruction that a draw runs, with the name of
# its function, and no draw exceeds its budget.
set -euo pipefail

# qemu 8.1 renamed the first variable to the second.
export QEMU_SINGLESTEP=1 QEMU_ONE_INSN_PER_TB=1
{ qemu-aarch64 -E LD_BIND_NOW=1 -d exec,nochain "$1" >"$TEST_TMPDIR/draws"; } 2>&1 |
  awk '$NF != "mark" { count++; marking = 0; next }
       !marking { if (marks++ % 2) print count; count = 0; marking = 1 }' >"$TEST_TMPDIR/counts"

paste "$TEST_TMPDIR/draws" "$TEST_TMPDIR/counts" | awk '
  { printf "%-18s %6.2f instructions a logit, of at most %s\n", $1, $4 / $2, $3 }
  NF != 4 || $4 / $2 > $3 { failed = 1 }
  END { exit failed || !NR }'
