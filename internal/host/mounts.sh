# Mounts buckets in a guest. It runs as root in the mounter's own busybox, and s3fs runs
# chrooted beside that, so neither needs anything of the image.
#
# run/ is a tmpfs, so a cold boot forgets it. run/KEY is for one mount path, and has:
#   current  the id and the process of the client that is mounted there
#   clients  the process and the mount id of each, since a replaced one serves its open files
set -u
home=$1 verb=$2
shift 2
cd "$home" || exit

fail() { echo "$*" >&2; exit 1; }
alive() { read -r name <"/proc/$1/comm" && [ "$name" = s3fs ]; } 2>/dev/null
# Sets mount_id, if a filesystem with the source $1 is mounted.
listed() { mount_id=$(grep -F " $1 " /proc/self/mountinfo) && mount_id=${mount_id%% *}; }

# Prints the name of the mounter that has been prepared, and the id of each working mount.
status() {
	[ -f run/name ] || return 0
	read -r name <run/name && echo "$name"
	table=$(cat /proc/self/mountinfo)
	for file in run/*/current; do
		[ -f "$file" ] && read -r id pid <"$file" && alive "$pid" || continue
		key=${file#run/}
		case $table in *" disk-${key%/*} "*) echo "$id" ;; esac
	done
}

# NAME RESOLV_CONF
prepare() {
	set -e
	if [ ! -f run/name ]; then
		mkdir -p run tmp dev etc/ssl/certs
		chmod 700 .
		mount -t tmpfs -o size=16m disks run
		[ -c dev/fuse ] || cp -a /dev/null /dev/urandom /dev/fuse dev/
		printf %s "$2" >etc/resolv.conf
	fi
	authorities=/etc/ssl/certs/ca-certificates.crt
	[ -s $authorities ] || authorities=authorities.pem
	cat $authorities >etc/ssl/certs/ca-certificates.crt
	echo "$1" >run/name
}

# Under each mount is an empty read-only one. Otherwise, while a bucket is not
# mounted, what is meant for it would go to the sandbox's own disk.
lay_floor() {
	listed "floor-$key" && return
	mkdir -p "$path" || exit
	[ "$(cd -P "$path" && echo "$PWD")" = "$path" ] || fail "$path goes through a symbolic link; use the path that it leads to"
	mount -t tmpfs -o ro,size=4k "floor-$key" "$path" || exit
}

give_up() {
	kill -9 "$pid" 2>/dev/null
	umount -l "$stage" 2>/dev/null
	said=$(grep -v '\[INF\]' "run/$key/log" | tail -n 1 | sed 's/^.*([0-9]*): *//')
	case $said in *"Unable to connect(host=https"*) said="$said; check that the sandbox reaches it, and trusts its certificate" ;; esac
	fail "${said:-$1}"
}

# KEY PATH ID SECONDS BUCKET OPTIONS, with the access key and the secret key on stdin.
# The client is mounted aside, and replaces the last one only once it has reached the bucket.
attach() {
	key=$1 path=$2 stage=$home/run/$1/stage
	lay_floor
	umount -l "$stage" 2>/dev/null
	mkdir -p "$stage" && : >"run/$key/log" || exit
	read -r AWS_ACCESS_KEY_ID && read -r AWS_SECRET_ACCESS_KEY || exit
	(
		export AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY
		# The SIGTERM before a sandbox expires is when its results are saved.
		trap '' TERM
		echo -900 >/proc/self/oom_score_adj
		exec setsid chroot . /usr/bin/s3fs "$5" "/run/$key/stage" -f -o "fsname=disk-$key,logfile=/run/$key/log,$6"
	) </dev/null >>"run/$key/log" 2>&1 &
	pid=$!
	until mount_id=$(grep -F " $stage " /proc/self/mountinfo); do
		[ -e "/proc/$pid/exe" ] || give_up "the FUSE client did not start"
		sleep 0.1
	done
	echo "$pid ${mount_id%% *}" >>"run/$key/clients"
	timeout -s KILL "$4" stat "$stage/." >/dev/null 2>&1 || give_up "the endpoint did not answer within $4 seconds"
	# One that has failed its check of the bucket may answer once before it ends.
	! grep -qF '[CRT] s3fs.cpp' "run/$key/log" || give_up "the bucket cannot be used"
	[ "$(grep -cF " disk-$key " /proc/self/mountinfo)" = 1 ] || umount -l "$path"
	mount -o move "$stage" "$path" 2>>"run/$key/log" || give_up "it could not be moved into place"
	echo "$3 $pid" >"run/$key/current"
}

# Uploads the files that are open for writing on the mount whose id is $1.
flush() {
	for info in $(find /proc/[0-9]*/fdinfo -type f -exec grep -lx "mnt_id:.$1" {} + 2>/dev/null); do
		grep -q '^flags:.*[12]$' "$info" 2>/dev/null || continue
		file=${info%/fdinfo/*}/fd/${info##*/}
		dd if=/dev/null of="$file" conv=notrunc,fsync 2>/dev/null || [ ! -L "$file" ] ||
			fail "$(readlink "$file") is open, and could not be written to the bucket"
	done
}

# KEY PATH
detach() {
	key=$1 path=$2 clients=
	[ ! -f "run/$key/clients" ] || while read -r pid mount_id; do
		alive "$pid" && flush "$mount_id" && clients="$clients $pid"
	done <"run/$key/clients"
	umount -l "$home/run/$key/stage" 2>/dev/null
	for source in "disk-$key" "floor-$key"; do
		! listed "$source" || umount -l "$path" || exit
	done
	# An idle client ends by itself. One that is still in use must not outlive its disk.
	for pid in $clients; do
		for _ in 1 2 3 4 5; do alive "$pid" && sleep 0.1; done
		! alive "$pid" || kill -9 "$pid"
	done
	rm -f "run/$key/current" "run/$key/clients"
}

"$verb" "$@"
