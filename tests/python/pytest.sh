#!/usr/bin/env bash
# Usage: pytest.sh PYTHON ARGS...
set -euo pipefail

python=${1:?no Python was given; tools/test-models runs the tests that need a model}
shift
export PYTHONPATH=$PWD/client/python/site

# Python is not instrumented, so a sanitizer that the extension was built with has to be loaded
# first. It then sees Python's objects too, but not leaks, since Python frees little at its end.
if runtime=$(ldd "$PYTHONPATH/tombola/_native.abi3.so" | grep -o '/\S*/lib[at]san\.so\S*'); then
  export LD_PRELOAD=$runtime PYTHONMALLOC=malloc
  export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1
fi
exec "$python" -B -s -m pytest -q -p no:cacheprovider --basetemp="$TEST_TMPDIR/pytest" "$@"
