#!/usr/bin/env bash
# With no conda tool, the launchers take Debian's packages, or name exactly those that are missing.
set -euo pipefail

bin=$TEST_TMPDIR/bin
mkdir "$bin"
for program in bash cut dirname echo flock grep mkdir realpath rm sed sha256sum uname xargs; do
  ln -s "$(type -P "$program")" "$bin/"
done

# Usage: install_where SED_SCRIPT, which edits the answer of a system that has every package.
install_where() {
  echo "#!$BASH
    sed 's/^/installed /; $1' tools/toolchain/debian.packages" >"$bin/dpkg-query"
  chmod +x "$bin/dpkg-query"
  PATH=$bin TOMBOLA_CACHE=$TEST_TMPDIR/cache tools/toolchain/install build
}

expect_advice() {
  if install_where "$1" 2>"$TEST_TMPDIR/advice"; then exit 1; fi
  grep -o 'apt-get .*' "$TEST_TMPDIR/advice" | diff - <(echo "apt-get install --no-install-recommends $2")
}

install_where '' | diff - <(echo /usr)
expect_advice '/ g++$/d; /libgrpc-dev/s/installed/config-files/' 'g++ libgrpc-dev'
expect_advice d "$(xargs <tools/toolchain/debian.packages)"
