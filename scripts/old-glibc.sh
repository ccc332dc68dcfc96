#!/usr/bin/env bash
# Usage: old-glibc.sh FOLDER COMMAND...
# Runs a build or a test with a C compiler that links against glibc 2.28, on x86-64.
# micromamba fetches it from conda-forge into FOLDER, with a libibumad that is built for that glibc.
set -euo pipefail

folder=$1
shift
toolchain=$folder/toolchain triple=x86_64-conda-linux-gnu
sysroot=$toolchain/$triple/sysroot

if [[ ! -x $folder/bin/cc ]]; then
	command -v micromamba >/dev/null || { echo "old-glibc.sh: micromamba must be on PATH, to fetch the compiler" >&2 && exit 2; }
	micromamba create -y -q -p "$toolchain" -c conda-forge gcc_impl_linux-64=14 sysroot_linux-64=2.28 rdma-core=65.0
	# GCC's specs file would give everything that is linked an RPATH into the toolchain.
	rm "$toolchain"/lib/gcc/$triple/*/specs
	mkdir -p "$folder/bin"
	printf '#!/bin/sh\nexec "%s" "$@" -isystem "%s" -L "%s"\n' \
		"$toolchain/bin/$triple-gcc" "$toolchain/include" "$toolchain/lib" >"$folder/bin/cc"
	chmod +x "$folder/bin/cc"
fi

export CC=$folder/bin/cc CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=$folder/bin/cc
# Tests compile with it too, and their programs run on that glibc.
export TEST_PATH=$folder/bin:$PATH
export IBMAD_LAUNCHER="$sysroot/lib64/ld-2.28.so --library-path $folder/work/prefix/lib:$sysroot/lib64:$toolchain/lib"
exec "$@"
