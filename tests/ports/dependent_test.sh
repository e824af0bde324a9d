#!/usr/bin/env bash
# Another workspace, made of the blocks of docs/building.md and an example, builds against this
# checkout and draws the example's pinned tokens: with no library but xxHash, and then from a server.
set -euo pipefail

root=$(dirname "$(dirname "$(realpath docs/building.md)")")
workspace=$TEST_TMPDIR/workspace bare=$TEST_TMPDIR/bare
mkdir -p "$workspace/tools" "$bare/include"
cd "$workspace"

block() {
  awk -v wanted="$1" '/^```/ { on = /starlark/ && ++seen == wanted; next } on' "$root/docs/building.md"
}
block 1 | sed "s|\.\./tombola|$root|" >WORKSPACE
block 2 >BUILD
grep -v toy_model.h "$root/client/examples/served_pipeline.c" |
  cat "$root/client/examples/toy_model.h" - >main.c
# Bazel 7's sandbox hides a local repository that lies under /tmp.
echo 'build --noshow_progress --spawn_strategy=local' >.bazelrc
# So short a run does not repay Java's optimising compiler.
echo 'startup --host_jvm_args=-XX:TieredStopAtLevel=1' >>.bazelrc
cp -r "$root"/tools/{bazel,toolchain} tools/
ln -s "$(tools/toolchain/install build)/include/xxhash.h" "$bare/include/"

bazel() { tools/bazel --output_base="$TEST_TMPDIR/output" "$@"; }
server=
trap '[[ -z $server ]] || kill "$server"; bazel shutdown' EXIT

expect_pinned_tokens() {
  "$@" | awk '{ print $NF }' | xargs | diff - <(echo 1 6 5 7 6 8 7 9)
}

bazel build --repo_env=TOMBOLA_PREFIX="$bare" //:embedded
expect_pinned_tokens bazel-bin/embedded
needed=$(readelf --dynamic bazel-bin/embedded | grep NEEDED)
if grep -Ev 'lib(c|m|gcc_s|stdc\+\+)\.|ld-' <<<"$needed"; then
  echo "the embedded library needs more than the compiler's own" >&2
  exit 1
fi

bazel build //:served @tombola//server:tombolad
exec {announced}< <(exec bazel-bin/external/tombola/server/tombolad --listen 127.0.0.1:0)
server=$!
read -r -u "$announced" line
expect_pinned_tokens bazel-bin/served "${line##* }"
