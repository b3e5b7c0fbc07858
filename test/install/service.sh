#!/bin/bash
# In a machine that systemd has booted: installs, upgrades and removes the deb, and then the tarball.
set -euo pipefail
exec </dev/null >/dev/ttyS0 2>&1
cd /srv/dist
. ./checks.sh
trap '[ $? = 0 ] || journalctl --no-pager -n 30 -u mayfly; sleep 1' EXIT
modprobe -a kvm_amd tun

ann() { runuser -u ann -- "$@"; }
daemon() {
	for _ in $(seq 300); do ann "$1/bin/mayfly" whoami &>/dev/null && break || sleep 1; done
	systemctl show --property=MainPID --value mayfly
}
survives() { says "was here" ann "$1/bin/mayfly" sandbox exec kept -- cat /dev/shm/mark; }

# As after `make run`, a daemon on demand has the data directory.
mayfly-*/bin/mayfly whoami >/dev/null
dpkg --install ./*.deb
useradd --groups mayfly ann
first=$(daemon /usr)
says enabled systemctl is-enabled mayfly
says "process $first," mayfly doctor
ann mayfly sandbox create --name kept
ann mayfly sandbox exec kept -- sh -c 'echo was here >/dev/shm/mark'

dpkg --install ./*.deb
[ "$(daemon /usr)" != "$first" ] || fail "the upgrade left the old daemon running"
survives /usr
systemctl stop mayfly
refuses "sudo systemctl start mayfly" ann mayfly whoami
systemctl --quiet disable mayfly
dpkg --install ./*.deb
refuses inactive systemctl is-active mayfly
systemctl --quiet enable --now mayfly
dpkg --purge mayfly
refuses inactive systemctl is-active mayfly

mayfly-*/install
first=$(daemon /usr/local)
says enabled systemctl is-enabled mayfly
mayfly-*/install
[ "$(daemon /usr/local)" != "$first" ] || fail "the upgrade left the old daemon running"
survives /usr/local
mayfly-*/install --remove
refuses inactive systemctl is-active mayfly
ls /var/lib/mayfly/mayfly.db
echo "All is well"
