#!/usr/bin/env bash
# Usage: licences.sh [--package NAME] [FOLDER]
# Fails unless every outside crate that is linked into the library, or into the workspace's package NAME,
# may be used under an allowed licence.
# With FOLDER, also copies their licence files there, and those of Rust's standard library.
set -euo pipefail
shopt -s nullglob nocaseglob

# Programs under GPL-2.0 link this library, so Apache-2.0 alone is not enough.
allowed=" MIT BSD-2-Clause BSD-3-Clause 0BSD ISC Unicode-3.0 Unlicense Zlib "

fail() {
	echo "licences.sh: $*" >&2
	exit 1
}

# Evaluates an SPDX expression by turning it into bash's arithmetic. Old crates write a slash for OR.
is_allowed() {
	local word words formula=
	read -ra words <<<"$(sed -E 's|/| OR |g; s/[()]/ & /g; s/ WITH /+/g' <<<"$1")"
	for word in "${words[@]}"; do
		case $word in
		OR) formula+='||' ;;
		AND) formula+='&&' ;;
		[\(\)]) formula+=$word ;;
		*) [[ $allowed == *" $word "* ]] && formula+=' 1' || formula+=' 0' ;;
		esac
	done
	((${formula:-0}))
}

copy_crates_files() {
	local crate=$1 folder=$2 sources files
	sources=(vendor/"$crate"/Cargo.tom[l] "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$crate"/Cargo.toml)
	((${#sources[@]})) || fail "the source of $crate is neither in vendor nor in cargo's cache"
	files=("${sources[0]%/*}"/{licen[cs]e,unlicense,copying,copyright,notice}*)
	((${#files[@]})) || fail "$crate has no licence file"
	install -D -m 644 -t "$folder/$crate" "${files[@]}"
}

# The paths are those where rustup, Debian and Fedora keep the notices of the standard library and of the crates in it.
copy_rusts_files() {
	local file
	for file in ${RUST_NOTICES:+"$RUST_NOTICES"} "$("${RUSTC:-rustc}" --print sysroot)"/share/{doc/rust/COPYRIGHT{-library.html,},doc/libstd-rust-dev/copyright,licenses/rust/COPYRIGHT*}; do
		[[ -f $file ]] && install -D -m 644 -t "$1/rust-std" "$file" && return
	done
	fail "set RUST_NOTICES to the copyright file of Rust's standard library"
}

list_crates() {
	"${CARGO:-cargo}" tree --locked --edges normal,no-proc-macro --prefix none --no-dedupe --format '{p}|{l}' "$@" | sort -u
}

choice=()
[[ ${1:-} != --package ]] || { choice=("$1" "$2") && shift 2; }
# The project's own licence covers the crates of the workspace.
crates=$(list_crates "${choice[@]}" | grep -vxFf <(list_crates --workspace --depth 0))
while IFS='|' read -r package licence; do
	read -r name version _ <<<"$package"
	is_allowed "$licence" || fail "$name $version is under '$licence'. Allowed are:$allowed"
	echo "$name $version: $licence"
	[[ -z ${1:-} ]] || copy_crates_files "$name-${version#v}" "$1"
done <<<"$crates"
[[ -z ${1:-} ]] || copy_rusts_files "$1"
