# shellcheck shell=bash
# What a builder VM does. The first argument names a function, and the rest are its own.
set -euo pipefail
exec 2>&1
output=/dev/vdd cache=/dev/vde bases=/dev/vdf
export TMPDIR=/var/tmp CONTAINERS_STORAGE_CONF=/run/storage.conf

# finish writes out the image, and prints its size from its superblock.
finish() {
	blockdev --flushbufs $output
	echo "$(($(od -An -tu4 -j1060 -N4 $output) * 4096))"
}

# layer turns the tar archive on stdin into a filesystem, with overlayfs's whiteouts.
layer() {
	mkdir -p /image
	mkfs.erofs --quiet -b4096 --tar=f --sort=none --aufs "${1:-$output}"
	cat >/dev/null # the padding, which its digest covers
}

# attach mounts the filesystem that is in $1, $2 bytes from its start, on $3.
attach() {
	local options=ro,offset=$2
	[ -e /dev/loop-control ] || mknod /dev/loop-control c 10 237 # opening it loads the module
	[ -b "$1" ] && (($2 == 0)) && options=ro # which needs no loop device
	mount --mkdir -t erofs -o "$options" "$1" "$3"
}

# flatten makes one image of /image/1.erofs to /image/$1.erofs.
flatten() {
	local i lower=
	cd /image
	for ((i = 1; i <= $1; i++)); do
		attach "$i.erofs" 0 "$i"
		lower=$i${lower:+:}$lower
	done
	mkdir merged
	LIBMOUNT_FORCE_MOUNT2=always mount -t overlay -o "ro,lowerdir=$lower" overlay merged
	mkfs.erofs --quiet -b4096 $output merged
}

# context unpacks /context.tar, whatever it is compressed with.
context() {
	mkdir /context
	tar --extract --no-same-owner --warning=none --file /context.tar --directory /context
	rm /context.tar
}

# storage mounts the layer cache, and adds the store of base images on stdin to the one in it.
# Each base is then: its directory there, and its offset on their drive.
storage() {
	mkdir -p /cache /context
	mount -o noatime $cache /cache
	rm -rf /cache/bases/overlay-images
	tar --extract --warning=none --directory /cache
	# A cached layer may lie on a base that this build does not have, so none is forgotten.
	(cd /cache/bases/overlay-layers && echo "[$(cat -- *.layer | paste -sd,)]" >layers.json)
	for (( ; $#; )); do
		attach $bases "$2" "/cache/bases/$1"
		shift 2
	done
	cat >$CONTAINERS_STORAGE_CONF <<-END
		[storage]
		driver = "overlay"
		runroot = "/run/containers"
		graphroot = "/cache/storage"
		[storage.options]
		additionalimagestores = ["/cache/bases"]
	END
}

# build runs /Dockerfile. The VM is the boundary, so its steps share the VM's network and cgroup.
build() {
	local ignored=/context/.dockerignore
	[ -f $ignored ] || ignored=/dev/null
	exec buildah build --layers --force-rm --format docker --pull=never --identity-label=false \
		--network host --runtime crun --runtime-flag cgroup-manager=disabled --cap-add NET_RAW,AUDIT_WRITE \
		--ignorefile $ignored --iidfile /id --file /Dockerfile "$@" /context
}

# describe prints the id of the image that was built, and then its configuration.
describe() {
	local id
	id=$(</id)
	echo "$id"
	cat "/cache/storage/overlay-images/${id#sha256:}/=$(printf %s "$id" | base64 -w0)"
}

# export_built makes a root image of it.
export_built() {
	local container
	container=$(buildah from --pull=never "$(</id)")
	mkfs.erofs --quiet -b4096 $output "$(buildah mount "$container")"
	buildah rm "$container" >/dev/null
}

# release leaves the layer cache whole on its drive, and as small as it can.
release() {
	fstrim /cache || true
	umount --recursive /cache
}

"$@"
