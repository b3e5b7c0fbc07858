package oci

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"github.com/mayfly-vm/mayfly/api"
)

// member is a file and its text, or a link and its target.
type member struct {
	kind       byte
	name, text string
}

func file(name, text string) member      { return member{tar.TypeReg, name, text} }
func symlink(name, target string) member { return member{tar.TypeSymlink, name, target} }
func blob(text string) member {
	return file("blobs/"+strings.Replace(digestOf([]byte(text)), ":", "/", 1), text)
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func tarOf(members ...member) []byte {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, m := range members {
		if m.kind != tar.TypeReg {
			_ = w.WriteHeader(&tar.Header{Typeflag: m.kind, Name: m.name, Linkname: m.text})
			continue
		}
		_ = w.WriteHeader(&tar.Header{Name: m.name, Size: int64(len(m.text))})
		_, _ = io.WriteString(w, m.text)
	}
	_ = w.Close()
	return buf.Bytes()
}

func gzipped(text string) string {
	var buf strings.Builder
	w := gzip.NewWriter(&buf)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return buf.String()
}

func zstded(text string) string {
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	return string(w.EncodeAll([]byte(text), nil))
}

func configOf(system, architecture string, layers ...string) string {
	var ids []string
	for _, layer := range layers {
		ids = append(ids, digestOf([]byte(layer)))
	}
	list, _ := json.Marshal(ids)
	return fmt.Sprintf(`{"os":%q,"architecture":%q,"config":{"User":"ann"},"rootfs":{"diff_ids":%s}}`, system, architecture, list)
}

// saved is what `docker save` writes, with every member as a layer.
func saved(config string, layers ...member) []member {
	var names []string
	for _, layer := range layers {
		names = append(names, layer.name)
	}
	list, _ := json.Marshal(names)
	return append(layers, file("c.json", config), file("./manifest.json", fmt.Sprintf(`[{"Config":"c.json","Layers":%s}]`, list)))
}

// layoutOf lists one image for each of architectures, in an index within the index.
func layoutOf(config, layer string, architectures ...string) []member {
	manifest := fmt.Sprintf(`{"config":{"digest":%q},"layers":[{"digest":%q}]}`, digestOf([]byte(config)), digestOf([]byte(layer)))
	var entries []string
	for _, architecture := range architectures {
		digest := digestOf(nil)
		if architecture == "amd64" {
			digest = digestOf([]byte(manifest))
		}
		entries = append(entries, fmt.Sprintf(`{"digest":%q,"platform":{"architecture":%q}}`, digest, architecture))
	}
	index := `{"manifests":[` + strings.Join(entries, ",") + `]}`
	return []member{blob(config), blob(layer), blob(manifest), blob(index), file("index.json", fmt.Sprintf(`{"manifests":[{"digest":%q}]}`, digestOf([]byte(index))))}
}

func load(archive []byte) (image *Image, layers []string, err error) {
	if image, err = ReadArchive(io.NewSectionReader(bytes.NewReader(archive), 0, int64(len(archive)))); err != nil {
		return nil, nil, err
	}
	for _, layer := range image.Layers {
		r, err := layer.Open()
		if err != nil {
			return nil, nil, err
		}
		text, err := io.ReadAll(r)
		if err := errors.Join(err, r.Close()); err != nil {
			return nil, nil, err
		}
		layers = append(layers, string(text))
	}
	return image, layers, nil
}

func TestArchivesAreRead(t *testing.T) {
	want := []string{"one", "two", "one"}
	config, one, two := configOf("linux", "amd64", want...), file("1/layer.tar", "one"), file("2/layer.tar", "two")
	for name, members := range map[string][]member{
		"docker save":   saved(config, one, two, file("3/layer.tar", "one")),
		"symbolic link": saved(config, one, two, symlink("3/layer.tar", "../1/layer.tar")),
		"hard link":     saved(config, one, two, member{tar.TypeLink, "3/layer.tar", "./1/layer.tar"}),
		"compressed":    saved(config, one, blob(gzipped("two")), blob(zstded("one"))),
		"both forms":    append(saved(config, one, two, one), file("index.json", "{}")),
	} {
		image, layers, err := load(tarOf(members...))
		if err != nil || !slices.Equal(layers, want) || image.Digest != digestOf([]byte(config)) || string(image.Config) != `{"User":"ann"}` || image.Layers[1].Bytes != int64(len(members[1].text)) {
			t.Errorf("%s: %+v, %q, %v", name, image, layers, err)
		}
	}
	config = configOf("linux", "amd64", "one")
	image, layers, err := load(tarOf(layoutOf(config, gzipped("one"), "arm64", "amd64", "unknown")...))
	if err != nil || !slices.Equal(layers, want[:1]) || image.Digest != digestOf([]byte(config)) {
		t.Errorf("an OCI layout: %+v, %q, %v", image, layers, err)
	}
}

func TestBadArchivesAreRefused(t *testing.T) {
	config, one, outside := configOf("linux", "amd64", "one"), file("l", "one"), filepath.Join(t.TempDir(), "layer")
	if err := os.WriteFile(outside, []byte("one"), 0o600); err != nil {
		t.Fatal(err)
	}
	const hugeWindow = "\x28\xb5\x2f\xfd\x00\x90\x19\x00\x00one" // 256 MiB
	loop := `{"manifests":[{"digest":"a:b"}]}`
	for i, c := range []struct {
		members []member
		want    string
	}{
		{nil, `no file "manifest.json"`},
		{saved(config, file("l", "two")), "does not have the digest"},
		{saved(config, file("l", gzipped("two"))), "does not have the digest"},
		{saved(config, file("l", gzipped("one")[:15])), "cannot be read"},
		{saved(config, file("l", "\x1f\x8b")), "is damaged"},
		{saved(config, file("l", hugeWindow)), "window size exceeded"},
		{saved(configOf("linux", "arm64", "one"), one), "it is for linux/arm64"},
		{saved(configOf("windows", "amd64", "one"), one), "it is for windows/amd64"},
		{saved(config), "it has 0 layers"},
		{saved(config, one, one), "its configuration lists 1"},
		{saved(config, slices.Repeat([]member{one}, api.MaxImageLayers+1)...), "must have 1 to"},
		{saved("[]", one), "not a container image's"},
		{saved(strings.Repeat(" ", api.MaxImageConfigBytes)+config, one), "over the limit"},
		{saved(config, symlink("l", "l")), `no file "l"`},
		{append(saved(config, symlink("l", "m")), symlink("m", "l")), `no file "l"`},
		{saved(config, symlink("l", outside)), `no file "l"`},
		{saved(config, symlink("l", strings.Repeat("../", 20)+outside)), `no file "l"`},
		{saved(config, member{tar.TypeLink, "l", outside}), `no file "l"`},
		{[]member{file("manifest.json", "[{},{}]")}, "holds 2 images"},
		{[]member{file("manifest.json", "[")}, "cannot be read"},
		{layoutOf(config, "one", "arm64"), "holds 0 images for amd64"},
		{layoutOf(config, "one", "amd64", "amd64"), "holds 2 images for amd64"},
		{[]member{file("index.json", loop), file("blobs/a/b", loop)}, "lead to no image"},
		{slices.Repeat([]member{file("a", "")}, api.MaxArchiveEntries+1), "more than 10000 entries"},
	} {
		if _, _, err := load(tarOf(c.members...)); api.ReasonOf(err) != api.ReasonInvalid || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%d: %v, want %s", i, err, c.want)
		}
	}
	whole := string(tarOf(saved(config, one)...))
	for archive, want := range map[string]string{gzipped(whole): "it is compressed", zstded(whole): "it is compressed", whole[:513]: "not a whole tar"} {
		if _, _, err := load([]byte(archive)); api.ReasonOf(err) != api.ReasonInvalid || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %s", err, want)
		}
	}
}

func TestDamageIsAnErrorOrLeavesTheLayersWhole(t *testing.T) {
	want := []string{"one", "two", "one"}
	forms := [][]byte{
		tarOf(saved(configOf("linux", "amd64", want...), file("a", gzipped("one")), file("b", zstded("two")), symlink("c", "a"))...),
		tarOf(layoutOf(configOf("linux", "amd64", "one"), "one", "amd64")...),
	}
	rapid.Check(t, func(t *rapid.T) {
		form := rapid.IntRange(0, 1).Draw(t, "form")
		archive := slices.Clone(forms[form])
		var used []int // not padding
		for at, b := range archive {
			if b != 0 {
				used = append(used, at)
			}
		}
		for range rapid.IntRange(0, 3).Draw(t, "changes") {
			archive[used[rapid.Uint64().Draw(t, "at")%uint64(len(used))]] = rapid.Byte().Draw(t, "to")
		}
		for _, size := range []int{len(archive), rapid.IntRange(0, len(archive)).Draw(t, "size")} {
			_, layers, err := load(archive[:size])
			if api.ReasonOf(err) != api.ReasonInvalid && (err != nil || !slices.Equal(layers, [][]string{want, want[:1]}[form])) {
				t.Fatalf("%d bytes: %q, %v", size, layers, err)
			}
		}
	})
}
