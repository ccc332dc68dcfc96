#!/usr/bin/env bash
# Usage: cross-tests.sh FOLDER PROCESSOR...
# Builds the library for each processor with Debian 13's compilers, and runs `make fake-tests` under
# qemu-user, against Debian's C library for that processor. All is kept in FOLDER. Needs root.
set -euo pipefail
cd "$(dirname "$0")/.."

# Debian's name: the names of GCC, Rust and QEMU, and the folder of libraries.
declare -A names=(
	[arm64]="aarch64-linux-gnu aarch64-unknown-linux-gnu aarch64 aarch64-linux-gnu"
	[s390x]="s390x-linux-gnu s390x-unknown-linux-gnu s390x s390x-linux-gnu"
	[ppc64el]="powerpc64le-linux-gnu powerpc64le-unknown-linux-gnu ppc64le powerpc64le-linux-gnu"
	[i386]="i686-linux-gnu i686-unknown-linux-gnu i386 i386-linux-gnu"
	[armhf]="arm-linux-gnueabihf armv7-unknown-linux-gnueabihf arm arm-linux-gnueabihf"
)
root=$1/debian-13 cross=$1/cross
export ROOT_SHARES=$cross
shift

in_root() { scripts/debian-root.sh "$root" "$@"; }

# Unpacked and not installed, which would bring in a second base system.
unpack_libraries() {
	local processor=$1 downloads=$cross/$1/downloads
	[[ ! -d $downloads ]] || return 0
	mkdir -p "$downloads.new"
	local apt=(apt-get -qq -o "APT::Architectures=$processor" -o "APT::Architecture=$processor" -o APT::Sandbox::User=root
		-o "Dir::State::Lists=$downloads.new")
	in_root run "${apt[@]}" update
	in_root run env -C "$downloads.new" "${apt[@]}" download libstd-rust-dev libibumad3 libibumad-dev libibmad5
	for package in "$downloads.new"/*.deb; do
		dpkg-deb -x "$package" "$root"
	done
	mv "$downloads.new" "$downloads"
}

test_on() {
	local processor=$1 work=$cross/$1 gcc rust qemu multiarch linker
	read -r gcc rust qemu multiarch <<<"${names[$processor]}"
	in_root install "gcc-$gcc" "libc6-dev-$processor-cross"
	unpack_libraries "$processor"

	mkdir -p "$work/bin"
	for tool in cc:gcc cpp:cpp nm:nm readelf:readelf; do
		ln -sf "/usr/bin/$gcc-${tool#*:}" "$work/bin/${tool%:*}"
	done
	# The loader has no cache there, and looks for libraries below the folder that QEMU is given.
	ln -sf "/usr/lib/$multiarch/libibumad.so.3" "$root/usr/$gcc/lib"
	linker=CARGO_TARGET_${rust//-/_}_LINKER
	in_root run CARGO_HOME="$cross/cargo" CARGO_BUILD_TARGET="$rust" "${linker^^}=$gcc-gcc" \
		TEST_PATH="$work/bin:/usr/bin" IBMAD_LAUNCHER="/usr/bin/qemu-$qemu -L /usr/$gcc" \
		make -s fake-tests CARGO_TARGET_DIR="$cross/build" WORK="$work" ONLY="${ONLY:-}"
}

for processor; do
	[[ -v names[$processor] ]] || { echo "Unknown processor $processor: choose from ${!names[*]}" >&2 && exit 2; }
done
mkdir -p "$cross/cargo"
in_root install make gcc libc6-dev rustc cargo python3-pytest pkgconf qemu-user libibmad-dev libibumad-dev
# The root's cargo knows nothing of this machine's way to the registry.
"${CARGO:-cargo}" vendor --quiet --locked --respect-source-config "$cross/vendor"
printf '%s\n' 'source.crates-io.replace-with = "vendored"' 'source.vendored.directory = "vendor"' >"$cross/cargo/config.toml"

for processor; do
	echo "== $processor"
	test_on "$processor"
done
