#!/usr/bin/env bash
# Usage: other-toolchains.sh FOLDER
# Builds the library with the oldest Rust that Cargo.toml allows, for this machine and for aarch64,
# and checks that it can compile the other crates of the workspace.
# micromamba fetches that Rust from conda-forge into FOLDER. Nothing that is built here is run.
set -euo pipefail
cd "$(dirname "$0")/.."

oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
rust=$1/rust-$oldest
arm=aarch64-unknown-linux-gnu
[[ -d $rust ]] || micromamba create -y -q -p "$rust" -c conda-forge "rust=$oldest" "rust-std-$arm=$oldest"
export CARGO_TARGET_DIR=$rust/target RUSTC=$rust/bin/rustc
"$RUSTC" --version

# A stand-in serves as libibumad for aarch64, since linking needs only its soname and the names of its functions.
stand_in=$CARGO_TARGET_DIR/libibumad
mkdir -p "$stand_in"
sed -n 's/.* fn \(umad_[a-z0-9_]*\)(.*/void \1(void) {}/p' crates/ibmad-engine/src/umad/ffi.rs |
	aarch64-linux-gnu-gcc -shared -Wl,-soname,libibumad.so.3 -o "$stand_in/libibumad.so.3" -x c -

"$rust/bin/cargo" build --release --locked
"$rust/bin/cargo" check --locked --workspace
CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc RUSTFLAGS="-L $stand_in" \
	"$rust/bin/cargo" build --release --locked --target $arm

exports() { readelf --wide --dyn-syms "$1" | awk '$7 != "UND" && $8 ~ /@@/ { print $8 }' | sort; }
native=$CARGO_TARGET_DIR/release/libibmad.so cross=$CARGO_TARGET_DIR/$arm/release/libibmad.so
readelf --file-header "$cross" | grep AArch64
diff <(exports "$native") <(exports "$cross")
echo "Both have the same $(exports "$cross" | grep -c .) versioned symbols."
