# shellcheck shell=sh
# What its makers publish on PyPI and npm is newer than Debian's. It is fetched with the
# host's names and certificates, and none of its own code runs here.
cp /etc/hosts "$1/etc/hosts"
# The rest of its /tmp is mmdebstrap's, whose apt would act on the host without its settings there.
root=$1 scratch=/tmp/fetch pem=/tmp/fetch/host.pem
mkdir "$1$scratch"
cp "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$1$pem"
inside() {
	chroot "$root" env -u PIP_FIND_LINKS HOME=$scratch TMPDIR=$scratch \
		PIP_CERT=$pem REQUESTS_CA_BUNDLE=$pem CURL_CA_BUNDLE=$pem SSL_CERT_FILE=$pem NODE_EXTRA_CA_CERTS=$pem "$@"
}
inside pip install --quiet --no-cache-dir --only-binary :all: numpy pandas matplotlib
# npm 12 needs a later Node than Debian's. The baseline Bun runs on CPUs without AVX2.
inside /usr/bin/npm install --global --prefix /usr/local --ignore-scripts --no-audit --no-fund npm@11 @oven/bun-linux-x64-baseline
for name in bun bunx; do
	ln -s ../lib/node_modules/@oven/bun-linux-x64-baseline/bin/bun "$1/usr/local/bin/$name"
done
# Go ships its standard library as source, which would take an emulated guest a quarter of an hour to compile.
# The judge builds without cgo, and root with it. Files from the future are never touched or trimmed.
cache=/var/cache/go-build
echo 'package main; import "testing"; func Test(*testing.T) {}' >"$1$scratch/all_test.go"
inside go list std | grep -vE 'internal|vendor|^runtime/|^plugin$' | sed 's/.*/import _ "&"/; 1i package main' >"$1$scratch/all.go"
inside env GOCACHE=$cache CGO_ENABLED=0 go -C $scratch test -c -o all all.go all_test.go
inside env GOCACHE=$cache go -C $scratch test -c -o all all.go all_test.go
find "$1$cache" -type f -exec touch -t 209901010000 {} +
chmod -R a+rX "$1$cache"
mkdir -p "$1/root/.cache"
ln -s $cache "$1/root/.cache/go-build"
rm -r "${1:?}$scratch" "$1/etc/hosts"

# Beneath that cgroup, containers share the limit that keeps the agent alive.
mkdir -p "$1/etc/docker"
echo '{"cgroup-parent": "/workload/docker"}' >"$1/etc/docker/daemon.json"
cat >"$1/usr/local/bin/docker" <<'END'
#!/bin/sh
# Starts Docker's daemon on first use, since a sandbox has no service manager.
up() { curl -so /dev/null --unix-socket /run/docker.sock http://docker/_ping; }
if [ -z "${DOCKER_HOST:-}" ] && [ "$(id -u)" = 0 ] && [ "${1:-}" != --version ] && ! up; then
	# The lock is held for as long as the daemon runs. Its pid files may be an earlier boot's.
	setsid -f flock -n -o /run/dockerd.lock sh -c 'rm -f /run/docker.pid /run/docker/containerd/containerd.pid; exec dockerd' \
		</dev/null >>/var/log/dockerd.log 2>&1
	while sleep 0.5 && ! up; do
		if ! grep -q ":$(stat -c %i /run/dockerd.lock) " /proc/locks; then
			echo "docker: the daemon did not start; see /var/log/dockerd.log" >&2
			exit 125
		fi
	done
fi
exec /usr/bin/docker "$@"
END
chmod 755 "$1/usr/local/bin/docker"
