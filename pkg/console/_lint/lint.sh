#!/usr/bin/env bash
# Checks the console's types and lints it. The folder's underscore hides the Go files in node_modules from ./...
set -euo pipefail
cd "$(dirname "$0")"

command -v npm >/dev/null || { echo 'linting the console needs Node.js 20.19 or later, and npm' >&2; exit 1; }
[[ node_modules/.package-lock.json -nt package-lock.json ]] || npm ci --ignore-scripts --no-audit --no-fund --loglevel=error

for file in dist/uPlot.esm.js dist/uPlot.min.css LICENSE; do
	cmp "node_modules/uplot/$file" "../web/uplot/${file##*/}"
done
node_modules/.bin/tsc
cd ..
_lint/node_modules/.bin/eslint --config _lint/eslint.config.js --max-warnings 0 web
