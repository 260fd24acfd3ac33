#!/usr/bin/env bash
# Lints the repository's Python and checks its formatting, and the types of all but the tests' scripts.
set -euo pipefail
cd "$(dirname "$0")/../.."

python=$(integration/python/fetch.sh)
ruff() { git ls-files -z '*.py' | xargs -0 "$python" -m ruff "$@" --no-cache --config integration/python/ruff.toml; }
ruff check
ruff format --check

# The examples import the modules that their users generate.
generated=$(mktemp -d)
trap 'rm -rf "$generated"' EXIT
"$python" -m grpc_tools.protoc -I proto --python_out="$generated" --pyi_out="$generated" --grpc_python_out="$generated" penstock/v1/points.proto
git ls-files -z '*.py' ':!integration' ':!*/testdata/*' | MYPYPATH=$generated xargs -0 "$python" -m mypy --config-file integration/python/mypy.ini
