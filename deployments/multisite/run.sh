#!/usr/bin/env bash
# Runs a master of three nodes and two sites on this machine until Ctrl-C: run.sh FOLDER [KAFKA]
# Each start command is what one machine of a real installation would run.
set -euo pipefail
data=${1:?name an empty folder for the nodes} kafka=${2:-127.0.0.1:9092}
here=$(dirname "$0")
read -ra ports <<<"${PORTS:-7420 7421 7422 7423 7424 7425 7426}"

nodes=()
trap 'kill "${nodes[@]}" 2>/dev/null; wait' EXIT
trap 'exit 0' INT TERM

start() { # PROGRAM NAME [FLAG...]
	"$1" run --data "$data/$2" --listen "127.0.0.1:${ports[${#nodes[@]}]}" "${@:3}" 2>"$data/$2.log" &
	nodes+=($!)
}

# A master takes a moment to start, and a token needs the component's parent to have joined.
patiently() {
	for _ in $(seq 300); do
		"$@" 2>/dev/null && return
		sleep 0.2
	done
	"$@"
}

join() { # PROGRAM NAME PATH
	local token
	token=$(patiently ctl token "$3")
	start "$1" "$2" --join "$token"
}

core init --data "$data/master1" --address "127.0.0.1:${ports[0]}" >/dev/null
export PENSTOCK_CONTEXT=$data/master1/admin.json
start core master1
join core master2 /System/Core
join core master3 /System/Core

ctl apply -f <(sed "s|127.0.0.1:9092|$kafka|" "$here/office.yaml") -f "$here/sites.yaml"
for site in North South; do
	join core "$site" "/System/Core/$site"
	join connector "$site-Line1" "/System/Core/$site/Line1"
done

echo "All nodes are started. Try: export PENSTOCK_CONTEXT=$PENSTOCK_CONTEXT; ctl status"
wait
