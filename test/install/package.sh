#!/bin/bash
# Installs what is in dist, and a clone, each on a minimal Debian with no data and no cache, and uses it there.
# Arguments pick from the ways below.
set -euo pipefail
. test/install/machine.sh
mounts+=("$repository/dist" /dist)

# use NAME PREFIX builds the images, and then has a member of the group use Mayfly.
use() {
	step "$1: building the images"
	online "$1" '[ ! -e /var/lib/mayfly ] && [ ! -e /var/cache/mayfly ]; mayfly setup --vmm qemu 2>&1 | tail -n 15'
	step "$1: using it, with no network"
	offline "$1" ". /checks/checks.sh; . /checks/use.sh $2"
}

deb() {
	bootstrap deb
	online deb 'apt-get install -qq -y --no-install-recommends /dist/*.deb >/dev/null'
	use deb /usr
	step "deb: purging it"
	offline deb '. /checks/checks.sh
		says "/usr/lib/systemd/system/mayfly.service" readlink -f /etc/systemd/system/multi-user.target.wants/mayfly.service
		says "data is kept" dpkg --purge mayfly
		refuses "No such file" ls /usr/bin/mayfly
		refuses "No such file" ls -d /etc/systemd/system/multi-user.target.wants/mayfly.service
		ls /var/lib/mayfly/{mayfly.db,secret.key}'
	step "deb: on a cluster's host"
	offline deb '. /checks/checks.sh
		mkdir -p /etc/mayfly; touch /etc/mayfly/host.env
		says "Setting up mayfly" dpkg --install /dist/*.deb
		refuses "No such file" ls -d /etc/systemd/system/multi-user.target.wants/mayfly.service'
}

tarball() {
	bootstrap tarball
	online tarball 'tar -xzf /dist/*-linux-amd64.tar.gz; mayfly-*/install | tail -n 2; rm -r mayfly-*'
	use tarball /usr/local
}

clone() {
	bootstrap clone git,make
	offer_source clone
	# readme.sh compiles from nothing. Here that would only take time.
	local mounts=("${mounts[@]}" "$(go env GOCACHE)" /root/.cache/go-build "$(go env GOMODCACHE)" /root/go/pkg/mod)
	mkdir -p "$(go env GOCACHE)" "$(go env GOMODCACHE)"
	online clone 'git clone --quiet file:///srv/mayfly.git; make -s -C mayfly install | tail -n 2; rm -r mayfly'
	use clone /usr/local
}

# The service itself, on a machine that is booted, in an emulator that has no network.
systemd() {
	bootstrap systemd systemd-sysv,dbus,udev,kmod,procps,linux-image-cloud-amd64,qemu-system-x86,e2fsprogs,mmdebstrap,ca-certificates
	step "systemd: building the images, unless this machine has them"
	mkdir "$work/systemd/var/cache/mayfly"
	cp -a --reflink=auto "${MAYFLY_CACHE_DIR:-/var/cache/mayfly}"/{base,tools}-* "$work/systemd/var/cache/mayfly" 2>/dev/null || true
	online systemd 'mkdir /srv/dist; cp /dist/*.deb /dist/*-linux-amd64.tar.gz /checks/{checks,service}.sh /srv/dist
		cd /srv/dist; tar -xzf *.tar.gz; mayfly-*/bin/mayfly setup --vmm qemu 2>&1 | tail -n 1; rm /usr/sbin/policy-rc.d'
	step "systemd: booting"
	mkdir "$work/disk"
	mke2fs -q -t ext4 -d "$work/systemd" "$work/disk/root" 32G
	local mounts=("${mounts[@]}" "$work/disk" /disk)
	offline systemd 'bash /checks/boot.sh' | tee "$work/console"
	grep -q '^All is well' "$work/console"
}

# Of these, only Linux's can be run here, by an emulator.
clients() {
	bootstrap clients qemu-user,file,unzip,lintian,man-db,zsh,fish
	step "clients, completions, man pages and lintian"
	offline clients '. /checks/checks.sh; . /checks/archives.sh'
}

[ $# -gt 0 ] || set -- deb tarball clone systemd clients
for way; do
	case $way in
	deb | tarball | clone | systemd | clients) $way ;;
	*) echo "there is no way called $way; see $0" >&2; exit 2 ;;
	esac
	rm -rf --one-file-system "${work:?}"/*
done
step "Passed: $*"
