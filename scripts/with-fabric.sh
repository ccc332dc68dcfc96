#!/usr/bin/env bash
# Usage: with-fabric.sh LEAVES HOSTS_PER_LEAF COMMAND...
#
# Runs COMMAND while ibsim and OpenSM simulate a fat tree of two spines, and then cleans up.
# The hosts are Host1, Host2 and so on; OpenSM runs on Host1. COMMAND gets in its environment:
#   UMAD2SIM        the library to preload, with SIM_HOST naming the host
#   FABRIC_DIR      a scratch folder to run tools in; writing to its "console" commands ibsim
#   IBSIM_SOCKNAME  which keeps this fabric apart from others
# If FABRIC_LIDS names a guid2lid file of OpenSM's, the nodes get the LIDs in it.
# If FABRIC_TOPOLOGY names a file in ibsim's format that has a Host1, it replaces the fat tree.
# FABRIC_OPENSM holds more options for OpenSM, or is "none" for a fabric without a subnet manager.
set -euo pipefail

if (($# < 3)) || [[ ! $1$2 =~ ^[0-9]+$ ]]; then
	echo "Usage: $0 LEAVES HOSTS_PER_LEAF COMMAND..." >&2
	exit 2
fi
leaves=$((10#$1)) hosts_per_leaf=$((10#$2))
shift 2

topology() {
	local spine leaf port host
	for spine in 1 2; do
		printf '\nSwitch %d "Spine%d"\n' "$leaves" "$spine"
		for ((leaf = 1; leaf <= leaves; leaf++)); do
			printf '[%d] "Leaf%d"[%d]\n' "$leaf" "$leaf" $((hosts_per_leaf + spine))
		done
	done
	for ((leaf = 1; leaf <= leaves; leaf++)); do
		printf '\nSwitch %d "Leaf%d"\n' $((hosts_per_leaf + 2)) "$leaf"
		for ((port = 1; port <= hosts_per_leaf; port++)); do
			printf '[%d] "Host%d"[1]\n' "$port" $(((leaf - 1) * hosts_per_leaf + port))
		done
		for spine in 1 2; do
			printf '[%d] "Spine%d"[%d]\n' $((hosts_per_leaf + spine)) "$spine" "$leaf"
		done
	done
	for ((host = 0; host < leaves * hosts_per_leaf; host++)); do
		printf '\nHca 1 "Host%d"\n[1] "Leaf%d"[%d]\n' $((host + 1)) $((host / hosts_per_leaf + 1)) $((host % hosts_per_leaf + 1))
	done
}

# Waits until the daemon that was started last has written a text to its log.
wait_for() {
	local text=$1 log=$2 tenths
	for ((tenths = 0; tenths < 1200; tenths++)); do
		grep -qs "$text" "$log" && return
		kill -0 "${daemons[-1]}" 2>/dev/null || break
		sleep 0.1
	done
	echo "$0: the daemon has ended, or has not said \"$text\" in two minutes:" >&2
	tail "$log" >&2
	return 1
}

daemons=()
clean_up() {
	trap '' INT TERM
	# The daemons get SIGKILL, because they have nothing to save and OpenSM is slow to end on SIGTERM.
	{ kill -KILL "${daemons[@]}" && wait "${daemons[@]}"; } 2>/dev/null || true
	rm -rf "$FABRIC_DIR"
}

UMAD2SIM=$(find /usr/lib/ /usr/lib64/ -maxdepth 3 -name libumad2sim.so -print -quit 2>/dev/null || true)
: "${UMAD2SIM:?libumad2sim.so is not installed}"
FABRIC_DIR=$(mktemp -d)
IBSIM_SOCKNAME=${FABRIC_DIR##*/}
PATH=$PATH:/usr/sbin
export UMAD2SIM FABRIC_DIR IBSIM_SOCKNAME
trap clean_up EXIT
trap 'exit 130' INT TERM HUP

[[ -z ${FABRIC_LIDS:-} ]] || cp "$FABRIC_LIDS" "$FABRIC_DIR/guid2lid"
if [[ ${FABRIC_TOPOLOGY:-} ]]; then cat "$FABRIC_TOPOLOGY"; else topology; fi >"$FABRIC_DIR/net"
pushd "$FABRIC_DIR" >/dev/null
mkfifo console
# ibsim links libibmad too. It keeps the system's, because a fault of ours on both ends would not show.
stdbuf -oL ibsim -s net <>console >ibsim.log 2>&1 &
daemons+=($!)
echo $! >ibsim.pid
wait_for 'simulator ready' ibsim.log
if [[ ${FABRIC_OPENSM:-} != none ]]; then
	read -ra more_options <<<"${FABRIC_OPENSM:-}"
	# A server marks its port as a subnet manager's. Without -d0, OpenSM would query it and crash it.
	OSM_CACHE_DIR=. OSM_TMP_DIR=. SIM_HOST=Host1 LD_PRELOAD=$UMAD2SIM \
		opensm -s 0 -e -d0 -d2 -f sm.log "${more_options[@]}" >sm.out 2>&1 &
	daemons+=($!)
	wait_for 'SUBNET UP' sm.log
fi
popd >/dev/null

"$@"
