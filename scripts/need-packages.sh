#!/usr/bin/env bash
# Installs those of the named Debian packages that are missing, and says so first.
set -euo pipefail

if ! command -v dpkg-query >/dev/null; then
	echo "This is not a Debian system. Make sure that you have the equivalents of: $*"
	exit 0
fi

missing=()
for package; do
	[[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing missing packages with apt-get: ${missing[*]}"
as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")

# Debian starts a package's service as it installs it. A second subnet manager on a real fabric
# would be a nasty surprise, so OpenSM's is masked first.
if [[ " ${missing[*]} " == *" opensm "* && -d /run/systemd/system ]]; then
	echo "Masking opensm.service; 'systemctl unmask opensm' undoes that."
	"${as_root[@]}" systemctl mask opensm.service
fi
# apt does not wait for another apt.
exec {lock}</var/lib/apt
flock "$lock"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" {lock}<&-
