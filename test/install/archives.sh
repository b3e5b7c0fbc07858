# shellcheck shell=bash
# In a machine that has /dist: the clients' archives, and what other programs make of the deb.

(cd /dist && sha256sum --check SHA256SUMS)
for archive in /dist/*-{darwin-*,linux-arm64}.tar.gz; do tar -xzf "$archive"; done
unzip -q /dist/*.zip
says "Mach-O 64-bit arm64" file ./*-darwin-arm64/bin/mayfly
says "Mach-O 64-bit x86_64" file ./*-darwin-amd64/bin/mayfly
says "PE32+ executable" file ./*-windows-amd64/bin/mayfly.exe
for command in doctor setup serve 'run true'; do
	# shellcheck disable=SC2086 # a list of words
	refuses "hosting VMs is not supported on Linux on arm64" qemu-aarch64 ./*-linux-arm64/bin/mayfly $command
done

dpkg --force-depends --install /dist/*.deb &>/dev/null
# A server whose images cannot be built answers all the same.
printf '#!/bin/sh\nexit 1\n' >/usr/local/bin/mmdebstrap
chmod +x /usr/local/bin/mmdebstrap
mayfly serve --no-network 2>/root/log &
trap 'mayfly stop' EXIT
for _ in $(seq 600); do grep -q listening /root/log && break || sleep 0.1; done
MAYFLY_URL=http://127.0.0.1:7780 MAYFLY_API_KEY=$(cat /var/lib/mayfly/admin.key) \
	refuses 'answers, and you are "admin"' qemu-aarch64 ./*-linux-arm64/bin/mayfly doctor

says "ssh://HOST" man mayfly
says "*.mayfly" mayfly sandbox ssh-config
says "~/.ssh/config" man mayfly-sandbox-ssh-config
says pause fish -c 'complete --do-complete "mayfly sandbox pau"'
says _mayfly zsh -c 'autoload compinit; compinit -D; echo $_comps[mayfly]'
# The repository has no licence to put in that file.
lintian --allow-root --fail-on error --suppress-tags no-copyright-file /dist/*.deb
