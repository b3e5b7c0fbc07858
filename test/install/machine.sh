# shellcheck shell=bash
# Throwaway Debian machines, for the scripts beside this one. They need root, and start in the repository's root.
#
# A machine is a directory. Each command that runs in one has namespaces of its own, so
# nothing is installed on the real machine, and no process or mount outlasts the command.

suite=${MAYFLY_TEST_SUITE:-trixie}
repository=$PWD
work=$(mktemp -d /var/tmp/mayfly-machines-XXXXXX)
trap 'rm -rf --one-file-system "$work"' EXIT
# Pairs of this machine's directory and its place in the others.
mounts=("$repository/test/install" /checks)

step() { printf '\n=== %s  %s\n' "$(date +%T)" "$*"; }

# bootstrap NAME [PACKAGES] makes a minimal Debian.
bootstrap() {
	local root=$work/$1
	step "Bootstrapping Debian $suite${2:+ with $2}"
	unshare --mount mmdebstrap --quiet --mode=root --variant=minbase --skip=cleanup/apt/lists \
		--keyring=/usr/share/keyrings/debian-archive-keyring.gpg ${2:+"--include=$2"} "$suite" "$root"
	# What an installer would add, and this machine's way to the registries.
	printf '127.0.0.1 localhost %s\n' "$(hostname)" >"$root/etc/hosts"
	cp --dereference --remove-destination /etc/resolv.conf "$root/etc/"
	[ ! -d /usr/local/share/ca-certificates ] || cp -rL /usr/local/share/ca-certificates "$root/usr/local/share/"
	# A service that a package started would listen on the real machine's network.
	printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
	chmod +x "$root/usr/sbin/policy-rc.d"
	echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/throwaway"
}

# offer_source NAME gives a machine Go, and the commit that is checked out as file:///srv/mayfly.git.
offer_source() {
	git clone --quiet --bare --no-local --single-branch "$repository" "$work/$1/srv/mayfly.git"
	cp -rL "$(go env GOROOT)" "$work/$1/usr/local/go"
}

# online NAME SCRIPT runs a script as a machine's root, on this machine's network. It must start no guest.
online() { enter "$1" "$2"; }

# offline NAME SCRIPT runs one with no network but a loopback of its own.
offline() { enter "$1" "$2" --net; }

enter() {
	local name passed=()
	for name in http_proxy https_proxy no_proxy GOPROXY PIP_INDEX_URL NPM_CONFIG_REGISTRY MAYFLY_VMM; do
		[ -z "${!name:-}" ] || passed+=("$name=${!name}")
	done
	env -i PATH=/usr/local/go/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8 \
		{NODE_EXTRA_CA_CERTS,PIP_CERT}=/etc/ssl/certs/ca-certificates.crt DEBIAN_FRONTEND=noninteractive "${passed[@]}" \
		unshare --mount --pid --kill-child ${3:+"$3"} bash -euc '
			root=$1 script=$2 network=$3
			shift 3
			[ -z "$network" ] || ip link set lo up
			mount --bind "$root" "$root"
			mount -t proc proc "$root/proc"
			for dir in /sys /dev; do mount --rbind $dir "$root$dir"; done
			for dir in /run /dev/shm; do mount -t tmpfs tmpfs "$root$dir"; done
			chmod 755 "$root/run"
			while [ $# -gt 0 ]; do mkdir -p "$root$2"; mount --bind "$1" "$root$2"; shift 2; done
			# Not chroot, inside which a jail cannot be made.
			cd "$root"
			pivot_root . mnt
			hash -r
			umount --lazy /mnt
			cd /root
			# This shell stays, to reap orphans.
			bash -euo pipefail -c "$script"
			exit
		' enter "$work/$1" "$2" "${3:-}" "${mounts[@]}" </dev/null
}
