#!/usr/bin/env bash
# Usage: mutants.sh FOLDER COUNT SEED
# Breaks the engine's protocol and port code in COUNT ways that are drawn at random, one at a time, and runs the unit
# tests on each. FOLDER/mutants.out/missed.txt lists those that no test caught.
# Needs cargo-mutants and cargo-nextest, which stops at the first failure.
set -euo pipefail
cd "$(dirname "$0")/.."

folder=$1 count=$2 seed=$3
mutants=("${CARGO:-cargo}" mutants --package ibmad-engine --file '**/proto/**' --file '**/wire/**' --file '**/port/**' --exclude handover_model.rs --exclude tests.rs --exclude '**/tests/**')
all=$("${mutants[@]}" --list --colors never)
mapfile -t sample < <(shuf -n "$count" --random-source=<(openssl enc -aes-128-ctr -pbkdf2 -nosalt -k "$seed" </dev/zero 2>/dev/null) <<<"$all" |
	sed 's/[][\\.*+?(){}|^$]/\\&/g; s/.*/--re=^&$/')
echo "$count of $(wc -l <<<"$all") mutants"

mkdir -p "$folder"
# Each mutant is built in a copy of the tree. Without optimisation that takes seconds.
unset CARGO_TARGET_DIR
CARGO_PROFILE_TEST_OPT_LEVEL=0 SIM_SEEDS=${SIM_SEEDS:-30} "${mutants[@]}" "${sample[@]}" --output "$folder" --timeout 90 \
	--test-tool nextest
