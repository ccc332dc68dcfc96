#!/usr/bin/env bash
# Usage, under with-fabric.sh: demo.sh PREFIX
# Shows the distribution's own tools running on the library installed under PREFIX, and then the exporter.
set -euo pipefail

library=$1/lib/libibmad.so.5
cd "$FABRIC_DIR"
# Tools are killed when this script ends: their own signal handlers can deadlock in ibsim's preload.
on_library=(setpriv --pdeathsig KILL env "LD_PRELOAD=$library $UMAD2SIM" SIM_HOST=Host2)
trap 'exit 130' INT TERM HUP

# Runs a tool, and has the dynamic loader tell which file served its calls.
show() {
	printf '\n$ %s\n' "$*"
	rm -f bindings.*
	"${on_library[@]}" LD_DEBUG=bindings LD_DEBUG_OUTPUT=bindings "$@" 2>&1 | sed '/sim_connect: attached/d' | tee output &
	wait $!
	local served
	served=$(sed -n 's/.* to \(.*\) \[0\]: normal symbol .mad_.*/\1/p' bindings.* | sort -u)
	echo "--> the loader bound its mad_* calls to $served"
	[[ $served == "$library" ]]
}

echo "A simulated fat tree is up: two spines, two leaves and six hosts. These run on Host2."
show ibnetdiscover --list
show smpquery --Direct nodeinfo 0,1
lid=$("${on_library[@]}" SIM_HOST=Host6 ibaddr -L 2>/dev/null | awk '{ print $3 }')
show perfquery --extended "$lid" 1

# ibsim's preload crashes if a packet comes before the server has registered, so give it time.
"${on_library[@]}" SIM_HOST=Host6 SIM_SET_ISSM=1 ibping --Server 2>/dev/null &
sleep 1
show ibping -c 3 "$lid"
grep -q ' 3 received' output

printf '\nibmad-check compares it with the C library, as it would on a real fabric.\n\n$ ibmad-check\n'
"${on_library[@]}" "$1/bin/ibmad-check" &
wait $!

# Waits for a minute at most, until the exporter's latest sweep has a line that matches.
wait_for_metric() {
	local tenths
	for ((tenths = 0; tenths < 600; tenths++)); do
		grep -qs "$1" metrics.prom && return
		sleep 0.1
	done
	echo "$0: the exporter has not reported $1" >&2
	return 1
}

printf '\nibmad-exporter watches every link, for Prometheus. This is some of what it says about Host6.\n'
printf '\n$ ibmad-exporter -i 1 -o metrics.prom &\n'
"${on_library[@]}" "$1/bin/ibmad-exporter" -i 1 -o metrics.prom 2> >(sed '/sim_connect: attached/d' >&2) &
wait_for_metric 'port_failed.*"Host6"} 0'
grep -E '_(transmit_bytes_total|link_up|link_rate_bytes_per_second|port_failed)\{.*"Host6"' metrics.prom

printf '\nNow the cable of Host6 is pulled. The link is down at both ends, which are named, and the port says why it failed.\n\n'
echo 'Unlink "Host6"[1]' >console
wait_for_metric 'link_up.*"Host6"} 0'
grep -E '_link_up\{.* 0$|_(link_info|port_failure)\{.*"Host6"' metrics.prom
