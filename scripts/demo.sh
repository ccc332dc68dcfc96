#!/usr/bin/env bash
# Usage, under with-fabric.sh: demo.sh PREFIX
# Shows the distribution's own tools running on the library installed under PREFIX.
set -euo pipefail

library=$1/lib/libibmad.so.5
examples=$(realpath "$(dirname "$0")/../examples")
cd "$FABRIC_DIR"
# Tools are killed when this script ends: their own signal handlers can deadlock in ibsim's preload.
on_library=(setpriv --pdeathsig KILL env "LD_PRELOAD=$library $UMAD2SIM" SIM_HOST=Host2)
trap 'exit 130' INT TERM HUP

# Runs a tool, and has the dynamic loader tell which file served its calls.
show() {
	printf '\n$ %s\n' "$*"
	rm -f bindings.*
	"${on_library[@]}" LD_DEBUG=bindings LD_DEBUG_OUTPUT=bindings "$@" 2>&1 | sed '/sim_connect: attached/d' | tee output | grep -E "${shown:-}" &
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

echo
echo "Now a program that uses the new queue: the exporter in examples/sweep.c. Of its metrics, here are two."
cc -O2 -Wall -Wextra -Werror -I"$1/include" "$examples/sweep.c" -o sweep -L"$1/lib" -libmad -libnetdisc
shown='transmit_bytes|duration' show ./sweep
