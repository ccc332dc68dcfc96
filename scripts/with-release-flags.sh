#!/usr/bin/env bash
# Usage: with-release-flags.sh CARGO ARGUMENT...
# Runs cargo with RUSTFLAGS and the flags that every crate in the library needs, which no profile can hold.
set -euo pipefail

read -ra flags <<<"${RUSTFLAGS:-}"
flags+=(
	# pthread_cancel unwinds through our frames, and with panic = "abort" an older rustc emits no unwind tables.
	-Cforce-unwind-tables=yes
	# Without these paths in it, the library has the same bytes in any folder and for any user.
	"--remap-path-prefix=$(pwd -P)=libibmad-rs"
	"--remap-path-prefix=${CARGO_HOME:-${HOME:-}/.cargo}=cargo"
)
# CARGO_ENCODED_RUSTFLAGS, unlike RUSTFLAGS, allows spaces in a path.
IFS=$'\x1f'
export CARGO_ENCODED_RUSTFLAGS="${CARGO_ENCODED_RUSTFLAGS:+$CARGO_ENCODED_RUSTFLAGS$IFS}${flags[*]}"
exec "$@"
