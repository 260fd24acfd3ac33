#!/usr/bin/env bash
# Makes the virtual environment of requirements.txt in the user's cache, where
# package integration/python looks for it, and prints its interpreter.
set -euo pipefail

requirements="$(dirname "$0")/requirements.txt"

if ! python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
	echo "the tests need Python 3.11 or later, with venv (Debian: python3-venv)" >&2
	exit 1
fi

case "$(uname)" in
Darwin) cache="$HOME/Library/Caches/penstock" ;;
*) cache="${XDG_CACHE_HOME:-$HOME/.cache}/penstock" ;;
esac
# The name is also made in python.go.
digest=$(python3 -c 'import hashlib, sys; print(hashlib.sha256(sys.stdin.buffer.read()).hexdigest()[:12])' <"$requirements")
venv="$cache/python-$digest"

if [[ ! -x $venv/bin/python ]]; then
	mkdir -p "$cache"
	work=$(mktemp -d "$cache/fetch.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	python3 -m venv "$work/venv"
	"$work/venv/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$requirements" >&2
	# The folder appears whole or not at all. Moving it breaks its commands, but not python -m.
	if [[ ! -x $venv/bin/python ]]; then
		rm -rf "$venv"
		mv "$work/venv" "$venv"
	fi
fi
echo "$venv/bin/python"
