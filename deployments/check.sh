#!/usr/bin/env bash
# Installs Penstock from a clone and from its package, and runs the demo with each. It needs root or sudo, and removes the package again.
set -euo pipefail
cd "$(dirname "$0")/.."
sudo=()
((EUID == 0)) || sudo=(sudo)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

try() { # FOLDER
	for program in core connector ctl; do
		"$1/$program" --version | grep -E "^$program version [0-9]"
	done
	(cd / && "$1/core" demo --for 5s | tail -1)
}

git clone --quiet "file://$PWD" "$work/clone"
make -s -C "$work/clone" install PREFIX="$work/prefix"
make -s -C "$work/clone" dist TARGETS="linux/$(go env GOARCH)"
mv "$work"/clone/dist/*.deb "$work/penstock.deb"
rm -rf "$work/clone"
try "$work/prefix/bin"
test -s "$work/prefix/share/bash-completion/completions/ctl"

if dpkg -s penstock >/dev/null 2>&1; then
	echo "this machine has Penstock installed, and the check would remove it" >&2
	exit 1
fi
trap '"${sudo[@]}" dpkg --purge penstock >/dev/null; rm -rf "$work"' EXIT
"${sudo[@]}" dpkg --install "$work/penstock.deb"
try /usr/bin
systemd-analyze verify /lib/systemd/system/penstock-{core,connector}.service
test "$(stat -c %U:%a /var/lib/penstock)" = penstock:700
