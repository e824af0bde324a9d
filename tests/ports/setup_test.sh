#!/usr/bin/env bash
# tools/setup names exactly what is missing and installs it, on a mock of Debian whose database is
# the file `installed`. tools/test-debian runs it on a real one.
set -euo pipefail

bin=$TEST_TMPDIR/bin installed=$TEST_TMPDIR/installed calls=$TEST_TMPDIR/calls
wanted=tools/toolchain/debian.packages
mkdir "$bin"
for program in bash cut dirname echo env flock grep mkdir realpath rm sed sha256sum touch uname xargs; do
  ln -s "$(type -P "$program")" "$bin/"
done

mock() {
  printf '#!%s\n%s\n' "$BASH" "$2" >"$bin/$1"
  chmod +x "$bin/$1"
}
mock dpkg-query "sed '' $installed"
mock apt-get "echo apt-get \$* >>$calls; printf 'installed %s\n' \"\$@\" >>$installed"
mock id 'echo 0'

on_mock() { PATH=$bin TOMBOLA_CACHE=$TEST_TMPDIR/cache "$@" 2>&1; }

# Usage: fails_with TEXT COMMAND...
fails_with() {
  local printed
  if printed=$(on_mock "${@:2}"); then exit 1; fi
  grep -F -- "$1" <<<"$printed"
}

lack_two() {
  sed 's/^/installed /; / g++$/d; /libgrpc-dev/s/installed/config-files/' $wanted >"$installed"
  : >"$calls"
}
install_two='apt-get --quiet install --yes --no-install-recommends g++ libgrpc-dev'

: >"$installed"
on_mock tools/setup | grep -xF "  From Debian, by apt-get: $(xargs <$wanted)"

lack_two
fails_with 'needs these Debian packages: g++ libgrpc-dev' tools/toolchain/install build
on_mock tools/setup | grep -xF '  From Debian, by apt-get: g++ libgrpc-dev'
on_mock tools/setup --all | grep -F 'libgrpc-dev cmake'
[[ ! -s $calls ]]
on_mock tools/setup --install
tail -n 1 "$calls" | diff - <(echo "$install_two")
on_mock tools/setup | grep -xF 'Nothing is missing.'
on_mock tools/toolchain/install build | diff - <(echo /usr)

lack_two
mock id 'echo 1000'
fails_with 'there is no sudo here' tools/setup --install
mock sudo "echo -n 'sudo ' >>$calls; \"\$@\""
on_mock tools/setup --install
diff "$calls" <(printf 'sudo %s\n' 'apt-get --quiet update' "$install_two")

# With a conda tool, Debian supplies only the compiler.
lack_two
mock micromamba "mkdir \$5"
on_mock tools/setup | grep -c -e 'From conda-forge' -e 'by apt-get: g++$' | diff - <(echo 2)
on_mock tools/setup --install
on_mock tools/setup | grep -xF 'The pinned toolchain is installed.'

rm "$bin/dpkg-query"
fails_with 'this is not Debian' tools/setup
fails_with usage tools/setup --instal
