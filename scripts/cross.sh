#!/usr/bin/env bash
# Builds for other processors with Debian 13's compilers, and runs their programs under qemu-user,
# against Debian's C library for each. All is kept in FOLDER. Needs root.
#
#   cross.sh FOLDER tools PROCESSOR...    installs the compilers, QEMU and the libraries
#   cross.sh FOLDER TARGET PROCESSOR...   makes that target for each processor
set -euo pipefail
cd "$(dirname "$0")/.."

# The key is Debian's name for a processor. The value has GCC's, Rust's and QEMU's names for it, and its folder of libraries.
declare -A names=(
	[arm64]="aarch64-linux-gnu aarch64-unknown-linux-gnu aarch64 aarch64-linux-gnu"
	[s390x]="s390x-linux-gnu s390x-unknown-linux-gnu s390x s390x-linux-gnu"
	[ppc64el]="powerpc64le-linux-gnu powerpc64le-unknown-linux-gnu ppc64le powerpc64le-linux-gnu"
	[i386]="i686-linux-gnu i686-unknown-linux-gnu i386 i386-linux-gnu"
)
root=$1/debian-13 cross=$1/cross target=$2
export ROOT_SHARES=$cross
shift 2

in_root() { scripts/debian-root.sh "$root" "$@"; }

install_common_tools() {
	mkdir -p "$cross/cargo"
	in_root install make gcc libc6-dev rustc cargo python3-pytest pkgconf qemu-user libibmad-dev libibumad-dev
	# The crates are vendored, since the cargo in the root lacks this machine's settings for reaching the registry.
	"${CARGO:-cargo}" vendor --quiet --locked --versioned-dirs --respect-source-config "$cross/vendor"
	printf '%s\n' 'source.crates-io.replace-with = "vendored"' 'source.vendored.directory = "vendor"' >"$cross/cargo/config.toml"
}

# The processor's libraries are only unpacked, since installing them would bring in a second base system.
unpack_libraries() {
	local downloads=$work/downloads package
	local apt=(apt-get -qq -o "APT::Architectures=$processor" -o "APT::Architecture=$processor"
		-o APT::Sandbox::User=root -o "Dir::State::Lists=$downloads" -o Dir::Cache::PkgCache= -o Dir::Cache::SrcPkgCache=)
	mkdir -p "$downloads"
	in_root run "${apt[@]}" update
	in_root run env -C "$downloads" "${apt[@]}" download libstd-rust-dev libibumad3 libibumad-dev libibmad5
	for package in "$downloads"/*.deb; do
		dpkg-deb -x "$package" "$root"
	done
	rm -r "$downloads"
}

install_tools() {
	local tool umad=$root/usr/$gcc/lib/libibumad.so.3
	in_root install "gcc-$gcc" "libc6-dev-$processor-cross"
	if [[ ! -L $umad ]]; then
		unpack_libraries
		# Under QEMU the loader has no cache, and looks for libraries below the folder that QEMU is given.
		ln -s "/usr/lib/$multiarch/libibumad.so.3" "$umad"
	fi
	mkdir -p "$work/bin"
	for tool in cc:gcc cpp:cpp nm:nm readelf:readelf; do
		ln -sf "/usr/bin/$gcc-${tool#*:}" "$work/bin/${tool%:*}"
	done
}

make_target() {
	local linker=CARGO_TARGET_${rust//-/_}_LINKER
	echo "== $processor"
	# The test of threads makes a tenth of its usual calls, since emulation is ten times as slow.
	in_root run CALLS=100000 CARGO_HOME="$cross/cargo" CARGO_BUILD_TARGET="$rust" "${linker^^}=$gcc-gcc" \
		TEST_PATH="$work/bin:/usr/bin" IBMAD_LAUNCHER="/usr/bin/qemu-$qemu -L /usr/$gcc" \
		make -s "$target" CARGO_TARGET_DIR="$cross/build" WORK="$work" ONLY="${ONLY:-}" MORE_TESTS=compat-tests/test_guard.py
}

for processor; do
	[[ -v names[$processor] ]] || { echo "Unknown processor $processor: choose from ${!names[*]}" >&2 && exit 2; }
done
[[ $target != tools ]] || install_common_tools

failed=()
for processor; do
	read -r gcc rust qemu multiarch <<<"${names[$processor]}"
	work=$cross/$processor
	if [[ $target == tools ]]; then
		install_tools
	else
		make_target || failed+=("$processor")
	fi
done
((${#failed[@]} == 0)) || { echo "$target failed on: ${failed[*]}" >&2 && exit 1; }
