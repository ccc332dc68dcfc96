#!/usr/bin/env bash
# Usage: need-packages.sh [--update] PACKAGE...
# Installs those of the named Debian packages that are missing, and says so first.
# With --update, it fetches apt's package lists even if no package is missing.
set -euo pipefail

updates=false
[[ ${1:-} != --update ]] || { updates=true && shift; }

if ! command -v dpkg-query >/dev/null; then
	echo "This is not a Debian system. Make sure that you have the equivalents of: $*"
	exit 0
fi

missing=()
for package; do
	[[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
done
if ((${#missing[@]})); then
	echo "Installing missing packages with apt-get: ${missing[*]}"
elif ! $updates; then
	exit 0
fi
as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")

# Debian starts a package's service as it installs it. A second subnet manager on a real fabric
# would be a nasty surprise, so OpenSM's is masked first.
if [[ " ${missing[*]} " == *" opensm "* && -d /run/systemd/system ]]; then
	echo "Masking opensm.service; 'systemctl unmask opensm' undoes that."
	"${as_root[@]}" systemctl mask opensm.service
fi
# apt-get update fails if another is running, so the runs of this script take turns.
exec {lock}</var/lib/apt
flock "$lock"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -y -qq -o DPkg::Lock::Timeout=600 --no-install-recommends "${missing[@]}" {lock}<&-
