//go:build linux

package control

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/store"
)

var (
	// systemTrees can have no mount in them or over them.
	systemTrees = strings.Fields("/bin /boot /dev /etc /lib /lib32 /lib64 /proc /run /sbin /sys /usr/bin /usr/lib /usr/lib64 /usr/sbin " + host.MounterDir)
	// systemParents can have one in them.
	systemParents = strings.Fields("/tmp /usr/local /usr/share /var /var/lib")
	// s3fs 1.95 puts a prefix in a URL without escaping it.
	subPathForm = regexp.MustCompile(`^[A-Za-z0-9/._-]*$`)
)

func overlap(a, b string) bool {
	a, b = strings.TrimSuffix(a, "/")+"/", strings.TrimSuffix(b, "/")+"/"
	return strings.HasPrefix(a, b) || strings.HasPrefix(b, a)
}

func checkPathText(field, text string) error {
	if len(text) > api.MaxMountPathBytes || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) || slices.Contains(strings.Split(text, "/"), "..") {
		return invalid("%s %.100q is not valid; give up to %d bytes, with no control character and no ..", field, text, api.MaxMountPathBytes)
	}
	return nil
}

// cleanMount checks a mount's paths, and gives each its one spelling.
func cleanMount(m api.DiskMount) (api.DiskMount, error) {
	if err := checkPathText("mount_path", m.MountPath); err != nil {
		return m, err
	}
	if !path.IsAbs(m.MountPath) {
		return m, invalid("mount_path %.100q is not absolute; give one such as /mnt/data", m.MountPath)
	}
	at := path.Clean(m.MountPath)
	if slices.Contains(systemParents, at) || slices.ContainsFunc(systemTrees, func(tree string) bool { return overlap(at, tree) }) {
		return m, invalid("mount_path %.100q is the system's; give one such as /mnt/data", at)
	}
	if !subPathForm.MatchString(m.SubPath) {
		return m, invalid("sub_path %.100q is not valid; use letters, digits, slashes, dots, dashes and underscores", m.SubPath)
	}
	return api.DiskMount{DiskID: m.DiskID, MountPath: at, SubPath: path.Clean("/" + m.SubPath)[1:]}, checkPathText("sub_path", m.SubPath)
}

// withMount adds a mount that is in no other's way. reason is for one that is.
func withMount(mounts []store.Mount, m api.DiskMount, reason api.Reason) ([]store.Mount, error) {
	for _, other := range mounts {
		if overlap(m.MountPath, other.MountPath) {
			return nil, api.Errorf(reason, "mount_path %q overlaps the mount at %q; choose another", m.MountPath, other.MountPath)
		}
	}
	if len(mounts) >= api.MaxDisksPerSandbox {
		return nil, api.Errorf(reason, "a sandbox can have at most %d mounts", api.MaxDisksPerSandbox)
	}
	return append(mounts, store.Mount{DiskMount: m}), nil
}
