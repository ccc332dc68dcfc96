#!/usr/bin/env bash
# A Debian 13 system in the folder ROOT, for compilers and kernels that this machine's release lacks.
# It is made from this machine's mirror on first use, and kept. Needs root.
#
#   debian-root.sh ROOT install PACKAGE...     installs those that are missing
#   debian-root.sh ROOT backports PACKAGE...   the same, from trixie-backports
#   debian-root.sh ROOT run COMMAND...         runs it in the current folder
#
# A command sees the project, the current folder and the folders in ROOT_SHARES (separated by
# colons) under their usual paths, and an empty environment.
set -euo pipefail

release=trixie
project=$(realpath "$(dirname "$0")/..")

fail() {
	echo "debian-root.sh: $*" >&2
	exit 2
}

bootstrap() {
	"$project/scripts/need-packages.sh" mmdebstrap
	local mirror
	# shellcheck disable=SC2016 # The field is apt's.
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
	[[ $mirror ]] || fail "apt knows no Debian mirror: run apt-get update"
	rm -rf "$root.new"
	# The new system gets this machine's settings for reaching the mirror. A scratch system needs no fsync and no manuals.
	mmdebstrap --quiet --variant=apt --skip=cleanup/apt/lists \
		--aptopt="$(apt-config dump --no-empty Acquire)" --aptopt='APT::Install-Recommends "false"' \
		--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/man/*' \
		"$release" "$root.new" "deb $mirror $release main" "deb $mirror $release-backports main"
	mv "$root.new" "$root"
}

# The mounts are private to the command, so that removing ROOT never reaches a shared folder.
run() {
	local shares folder
	IFS=: read -ra shares <<<"$project:$PWD:${ROOT_SHARES:-}"
	for folder in "${shares[@]}"; do
		[[ ! $(realpath "$folder") =~ ^/(usr|etc|var)?$ ]] || fail "sharing $folder would put this system in the other's place"
	done
	# shellcheck disable=SC2016 # The inner shell expands these.
	unshare --mount bash -ec '
		root=$1; shift
		mount -t proc proc "$root/proc"
		mount --rbind /dev "$root/dev"
		for file in /etc/hosts /etc/resolv.conf; do
			cmp -s "$file" "$root$file" || cp "$file" "$root$file"
		done
		while [[ $1 != -- ]]; do
			mount --mkdir --bind "$1" "$root$1"
			shift
		done
		exec chroot "$root" env -i -C "$PWD" PATH=/usr/sbin:/usr/bin HOME=/root LC_ALL=C.UTF-8 "${@:2}"
	' bash "$root" "${shares[@]}" -- "$@"
}

install_from() {
	local suite=$1 package missing=()
	for package in "${@:2}"; do
		[[ $(dpkg-query --root="$root" -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	echo "Installing in $root: ${missing[*]}"
	cd "$project"
	run apt-get update -qq
	run DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -t "$suite" "${missing[@]}" >/dev/null
	run apt-get clean
}

(($# >= 3)) || fail "usage: debian-root.sh ROOT install|backports|run WORD..."
((EUID == 0)) || fail "chroot needs root"
root=$(realpath -m "$1") action=$2
shift 2

mkdir -p "$(dirname "$root")"
exec {lock}>"$root.lock"
if [[ ! -d $root ]]; then
	flock "$lock"
	[[ -d $root ]] || bootstrap
	flock --unlock "$lock"
fi
# apt fails if another apt is running, so the commands that use it take turns.
[[ $action == run && $1 != apt* ]] || flock "$lock"
case $action in
install) install_from "$release" "$@" ;;
backports) install_from "$release-backports" "$@" ;;
run) run "$@" ;;
*) fail "unknown action: $action" ;;
esac
