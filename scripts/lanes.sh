#!/usr/bin/env bash
# Usage: lanes.sh FOLDER 'TARGET...' 'TARGET...'...
# Makes each list of targets in order, and the lists side by side. Every line is shown behind its
# target's name, and kept in FOLDER/TARGET.log. The end of each failed target's log is shown again,
# and so is every line in which a target says what it has left out or gives a notice.
set -uo pipefail

logs=$1
shift
mkdir -p "$logs"
results=$(mktemp)
trap 'rm "$results"' EXIT

run_lane() {
	local target start verdict
	for target; do
		start=$SECONDS verdict=passed
		"${MAKE:-make}" --no-print-directory "$target" 2>&1 | tee "$logs/$target.log" | sed -u "s/^/[$target] /" || verdict=FAILED
		printf '%-16s %s %5d s\n' "$target" $verdict $((SECONDS - start)) >>"$results"
	done
}

for lane; do
	read -ra targets <<<"$lane"
	# A script's background jobs would otherwise ignore Ctrl-C.
	(trap - INT QUIT && run_lane "${targets[@]}") &
done
wait

mapfile -t failed < <(awk '$2 == "FAILED" { print $1 }' "$results")
for target in "${failed[@]}"; do
	tail --verbose --lines=40 "$logs/$target.log"
done
while read -r target _; do
	grep -E -o '(LEFT OUT,|NOTICE:) .*' "$logs/$target.log"
done <"$results" | sort -u
cat "$results"
(($(grep -c ' passed ' "$results") == $(wc -w <<<"$*")))
