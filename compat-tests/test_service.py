"""The exporter's unit under a real systemd, whose sandbox must still let it open a real kernel's device."""

import re

from beds.exporter import exporter
from beds.guest import quoted, wait_for
from beds.kernels import debian_12
from beds.libraries import PREFIX

#: systemd runs as the first process of its own namespaces, and sees only the units in one folder.
#: The program is copied, since the sandbox hides /home, /root and /tmp, where this checkout may be.
START_SYSTEMD = """
mount --make-rshared /
mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /etc/default; mount -t cgroup2 cgroup2 /sys/fs/cgroup
echo 'ARGS="--listen 127.0.0.1:19315 -C vib0 -t 30000"' > /etc/default/ibmad-exporter
mkdir -p /run/units/ibmad-exporter.service.d; echo '[Unit]' > /run/units/sysinit.target
cp "$1" /run/program; sed "s|$1|/run/program|" "$0" > /run/units/ibmad-exporter.service
printf '[Service]\\nStandardOutput=append:%s\\n' "$2" > /run/units/ibmad-exporter.service.d/log.conf
container=test SYSTEMD_UNIT_PATH=/run/units exec /lib/systemd/systemd --unit=ibmad-exporter.service --log-target=kmsg
"""
SCRAPE = "exec 3<> /dev/tcp/127.0.0.1/19315 && printf 'GET /metrics HTTP/1.0\\r\\n\\r\\n' >&3 && cat <&3"


def test_the_service_reads_the_fabric_without_any_capability(subnet_on):
    program, guest = exporter(), subnet_on(debian_12()).guest
    log = guest.new_file()
    log.touch()
    guest.shell("ip link set lo up")
    namespaces = ["unshare", "--kill-child", "--pid", "--mount-proc", "--cgroup", "--uts"]
    unit = PREFIX / "lib/systemd/system/ibmad-exporter.service"
    with guest.background(None, *namespaces, "sh", "-ec", START_SYSTEMD, unit, program, log) as systemd:

        def scrape():
            assert not systemd.has_ended, systemd.output + guest.console[-3000:]
            return guest.shell(quoted("bash", "-c", SCRAPE), check=False).stdout

        wait_for(lambda: "infiniband_link_up" in scrape(), lambda: log.read_text() + guest.console[-3000:])
        assert re.search(r'^infiniband_link_up{.*node="Host9".*} 1$', scrape(), re.M)
        status = guest.shell("cat $(grep -lsx Name:.program /proc/[0-9]*/status)").stdout
        assert re.findall(r"^(?:CapEff|CapBnd|NoNewPrivs|Seccomp):\s*0*(\d+)$", status, re.M) == ["0", "0", "1", "2"]
