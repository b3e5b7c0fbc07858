package kmod

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func index(dep, alias string) fstest.MapFS {
	return fstest.MapFS{"modules.dep": {Data: []byte(dep)}, "modules.alias": {Data: []byte(alias)}, "modules.builtin": {Data: []byte("kernel/ext4.ko\n")}}
}

const (
	deps    = "k/net-a.ko.xz: k/b.ko.xz k/c.ko.xz\nk/b.ko.xz: k/c.ko.xz\nk/c.ko.xz:\n"
	aliases = "# comment\nalias fs-b b\nalias virtio:d01v* net_a\n"
)

func TestResolve(t *testing.T) {
	for names, want := range map[string]string{
		"net_a":         "k/c.ko.xz k/b.ko.xz k/net-a.ko.xz",
		"c net-a":       "k/c.ko.xz k/b.ko.xz k/net-a.ko.xz",
		"fs-b":          "k/c.ko.xz k/b.ko.xz",
		"virtio:d01v99": "k/c.ko.xz k/b.ko.xz k/net-a.ko.xz",
		"ext4":          "",
	} {
		if got, err := Resolve(index(deps, aliases), strings.Fields(names)...); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, %v", names, got, err)
		}
	}
	if _, err := Resolve(index(deps, aliases), "nope"); err == nil {
		t.Error("an unknown module resolved")
	}
}

func FuzzResolveGivesListedFilesOnce(f *testing.F) {
	f.Add(deps, aliases, "fs-b")
	f.Add(":\n::", "alias [ x", "")
	f.Fuzz(func(t *testing.T, dep, alias, name string) {
		files, _ := Resolve(index(dep, alias), name)
		for i, file := range files {
			if !strings.Contains(dep, file) || slices.Contains(files[:i], file) {
				t.Fatalf("got %q", files)
			}
		}
	})
}
