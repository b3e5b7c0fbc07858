# shellcheck shell=sh
# These scripts run on the host, with the new root as $1.
set -eu

# These two are the building host's.
trap 'rm -f "$1/etc/resolv.conf" "$1/etc/hostname"' EXIT

# A disposable machine has no system Python worth protecting from pip.
printf '[global]\nbreak-system-packages = true\nroot-user-action = ignore\n' >"$1/etc/pip.conf"

cat >"$1/usr/local/bin/apt-get" <<'END'
#!/bin/sh
# Lets `apt-get install NAME` work in a new sandbox: the image has no package lists,
# which would go stale, and a command may have no terminal to answer questions on.
real=/usr/bin/${0##*/}
case " $* " in
*" install "* | *" build-dep "*)
	ls /var/lib/apt/lists/*_Packages* >/dev/null 2>&1 || /usr/bin/apt-get update >&2
	if [ ! -t 0 ]; then
		export DEBIAN_FRONTEND="${DEBIAN_FRONTEND:-noninteractive}"
		exec "$real" -o APT::Get::Assume-Yes=true "$@"
	fi
	;;
esac
exec "$real" "$@"
END
chmod 755 "$1/usr/local/bin/apt-get"
ln -s apt-get "$1/usr/local/bin/apt"
