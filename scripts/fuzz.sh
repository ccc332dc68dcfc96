#!/usr/bin/env bash
# Usage: fuzz.sh FOLDER SECONDS TARGET...
# Runs each fuzz target for that long. FOLDER keeps its corpus, and the input of any failure.
# Needs cargo-fuzz. The fuzzed code has no `unsafe`, so it needs no sanitizer and no nightly Rust.
set -euo pipefail
cd "$(dirname "$0")/.."

folder=$1 seconds=$2
shift 2
for target; do
	mkdir -p "$folder/$target"
	"${CARGO:-cargo}" fuzz run --sanitizer none --debug-assertions --target-dir "$folder/build" "$target" "$folder/$target" -- \
		-max_total_time="$seconds" -timeout=20 -artifact_prefix="$folder/$target-"
done
