#!/usr/bin/env bash
# Lints the repository's Python, and checks its formatting.
set -euo pipefail
cd "$(dirname "$0")/../.."

python=$(integration/python/fetch.sh)
ruff() { git ls-files -z '*.py' | xargs -0 "$python" -m ruff "$@" --no-cache --config integration/python/ruff.toml; }
ruff check
ruff format --check
