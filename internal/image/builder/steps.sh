# shellcheck shell=bash
# What a builder VM does. The first argument names a function, and the rest are its own.
set -euo pipefail
exec 2>&1
output=/dev/vdd cache=/dev/vde bases=/dev/vdf
# buildah makes overlays in TMPDIR, which the root could not hold, and keeps RUN's cache mounts there.
export TMPDIR=/cache/tmp CONTAINERS_STORAGE_CONF=/run/storage.conf GOGC=400
mkdir -p $TMPDIR

[ -e /dev/loop-control ] || mknod /dev/loop-control c 10 237 # opening it loads the module

# measure writes out the image, and prints its size from its superblock.
measure() {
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
	local device=$1
	[ -b "$1" ] && (($2 == 0)) || device=$(losetup --find --show --read-only --offset "$2" "$1")
	mount --mkdir -t erofs -o ro "$device" "$3"
}

# flatten makes one image of /image/1.erofs to /image/$1.erofs.
flatten() {
	local i lower=
	cd /image
	for ((i = 1; i <= $1; i++)); do
		attach "$i.erofs" 0 "$i"
		lower=$i${lower:+:}$lower
	done
	merge "$lower"
}

# merge makes one image of the directories in $1, which is as overlayfs's lowerdir.
merge() {
	mkdir merged
	LIBMOUNT_FORCE_MOUNT2=always mount -t overlay -o "ro,lowerdir=$1" overlay merged
	mkfs.erofs --quiet -b4096 $output merged
	umount merged
}

# context unpacks /context.tar, whatever it is compressed with.
context() {
	mkdir /context
	tar --extract --no-same-owner --warning=none --file /context.tar --directory /context
	rm /context.tar
}

# storage mounts the layer cache, and adds the store of base images on stdin to the one in it.
# Each of their layers is then: its directory there, and its offset on their drive.
storage() {
	mkdir -p /context
	mount -o noatime $cache /cache
	mkdir -p $TMPDIR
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
		--network host --security-opt seccomp=unconfined --runtime crun --runtime-flag cgroup-manager=disabled --cap-add NET_RAW,AUDIT_WRITE \
		--ignorefile $ignored --iidfile /id --file /Dockerfile "$@" /context
}

# describe prints the id of the image that was built, and then its configuration.
describe() {
	local id
	id=$(</id)
	echo "$id"
	cat "/cache/storage/overlay-images/${id#sha256:}/=$(printf %s "$id" | base64 -w0)"
}

# built_layers prints the directories of the image that was built, the top one first.
# `buildah from` would find them too, but it runs the image's ONBUILD steps.
built_layers() {
	local id top link store
	id=$(</id)
	top=$(sed -nE 's/.*"id":"'"${id#sha256:}"'"[^{}]*"layer":"([0-9a-f]+)".*/\1/p' /cache/storage/overlay-images/images.json)
	[ -n "$top" ] || [[ $(describe) == *'"diff_ids":["'* ]] || return 0 # it has no layers
	top=$(ls -d /cache/{bases,storage}/overlay/"$top" 2>/dev/null | head -1 || true)
	link=$(<"$top/link")
	for link in "l/$link" $([ ! -e "$top/lower" ] || tr : ' ' <"$top/lower"); do
		store=/cache/bases/overlay
		[ -d "$store/$link" ] || store=/cache/storage/overlay
		echo "$store/$link/"
	done
}

# export_built writes what was built, and prints its size. That is its own layers, to follow
# its base's, if it has $1 or fewer. Otherwise it is the whole image, and says so.
export_built() {
	local dir count=0 size=0 own=()
	mkdir -p /image && cd /image
	built_layers >layers
	while read -r dir; do
		ln -s "$dir" $((++count))
		[[ $dir == /cache/bases/* ]] || [ -z "$(ls -A "$dir" || echo missing)" ] || own=("$dir" "${own[@]}")
	done <layers
	if ((${#own[@]} > $1)); then
		mkdir $((count + 1)) $((count + 2)) # an overlay needs two
		merge "$(seq -s: $((count + 2)))"
		size="$(measure) whole" own=()
	fi
	for dir in "${own[@]}"; do
		mkfs.erofs --quiet -b4096 /layer "$dir" # and not to the drive, all of which it would erase
		dd if=/layer of=$output bs=4M seek="${size}B" oflag=direct status=none
		size=$((size + $(stat -c %s /layer)))
		rm /layer
	done
	echo "$size"
}

# release leaves the layer cache whole on its drive, and as small as it can.
release() {
	find $TMPDIR -mindepth 1 -maxdepth 1 ! -name 'buildah-cache*' -exec rm -rf --one-file-system {} +
	fstrim /cache || true
	umount --recursive /cache
}

"$@"
