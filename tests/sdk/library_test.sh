#!/usr/bin/env bash
# Usage: library_test.sh libtombola.so
# Checks the library as one who installs it sees it: its exports, its needs and its header.
set -euo pipefail

library=$1
headers=(client/include/tombola/*.h core/include/tombola/*.h)

echo "The library exports the header's functions and nothing else."
declared=$(grep -h '^TOMBOLA_API' "${headers[@]}" | grep -o 'tombola_[a-z_]*(' | tr -d '(' | sort)
exported=$(nm --dynamic --defined-only --extern-only --format=posix "$library" | cut -d' ' -f1 | sort)
grep -qx tombola_run <<<"$declared"
diff <(echo "$declared") <(echo "$exported")

echo "It needs only the C library and the compiler's own."
needed=$(readelf --dynamic "$library" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p')
grep -q '^libc\.' <<<"$needed"
if grep -Ev '^(ld-|lib(c|m|pthread|gcc_s|stdc\+\+|[a-z]+san)\.)' <<<"$needed"; then exit 1; fi

# Usage: compile COMPILER LANGUAGE STANDARD
compile() {
  echo "The header and its initialisers compile as $3, without a warning."
  "$1" -x "$2" "-std=$3" -pedantic -Wall -Wextra -Werror -Iclient/include -Icore/include \
    -c -o "$TEST_TMPDIR/user.o" - <<'PROGRAM'
#include <tombola/tombola.h>

int main(void) {
  tombola_options options = TOMBOLA_OPTIONS_INIT;
  tombola_step step = TOMBOLA_STEP_INIT;
  tombola_results results = TOMBOLA_RESULTS_INIT;
  tombola *handle;
  return tombola_open(&options, &handle, NULL) || tombola_run(handle, &step, &results, NULL);
}
PROGRAM
  # C linkage, whichever the language.
  grep -q ' U tombola_run$' <(nm "$TEST_TMPDIR/user.o")
}

compile gcc c c11
compile g++ c++ c++11
compile g++ c++ c++20
