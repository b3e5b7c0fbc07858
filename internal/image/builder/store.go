package builder

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/base32"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
)

// Pulling an image into buildah takes minutes under emulation. So each base is instead described
// in an "additional image store" of containers/storage, and its filesystems, which the host
// already has, are mounted as its layers' directories.

// Base is an image that a Dockerfile names.
type Base struct {
	// Digest is that of its files and its configuration.
	Digest string
	// Config is the "config" object of an OCI image.
	Config json.RawMessage
	// Offset is its place on the bases' drive, from which those of its Layers count.
	Offset int64
	Layers []protocol.Extent
}

const defaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func hexDigest(text []byte) string { return fmt.Sprintf("%x", sha256.Sum256(text)) }

// layerID stands in for the digest of a tar archive that is never made.
func (b Base) diffID(layer int) string {
	return "sha256:" + hexDigest(fmt.Append(nil, b.Digest, layer))
}

// layerID chains those, as containers/storage does to look for a layer that it may have.
func (b Base) layerID(layer int) string {
	id := b.diffID(0)[len("sha256:"):]
	for i := 1; i <= layer; i++ {
		id = hexDigest([]byte(id + "+" + b.diffID(i)[len("sha256:"):]))
	}
	return id
}

func (b Base) name() string { return "localhost/" + b.layerID(0)[:20] }

type object = map[string]any

// encode is for values that cannot fail.
func encode(value any) []byte {
	text, _ := json.Marshal(value)
	return text
}

// config has a PATH, as with Docker, so that a Dockerfile can add to it.
func (b Base) config() []byte {
	var (
		fields object
		typed  struct{ Env []string }
	)
	_, _ = json.Unmarshal(b.Config, &fields), json.Unmarshal(b.Config, &typed) // it has been read before
	if fields == nil {
		fields = object{}
	}
	if !slices.ContainsFunc(typed.Env, func(pair string) bool { return strings.HasPrefix(pair, "PATH=") }) {
		fields["Env"] = append(typed.Env, defaultPath)
	}
	var diffs []string
	for i := range b.Layers {
		diffs = append(diffs, b.diffID(i))
	}
	return encode(object{
		"architecture": "amd64", "os": "linux", "created": epoch, "config": fields, "history": slices.Repeat([]object{{"created": epoch}}, len(diffs)),
		"rootfs": object{"type": "layers", "diff_ids": diffs},
	})
}

const epoch = "2000-01-01T00:00:00Z"

// storeOf returns the store as a tar archive of the directory "bases".
func storeOf(bases []Base) ([]byte, error) {
	var (
		out    bytes.Buffer
		err    error
		images = []object{}
	)
	archive := tar.NewWriter(&out)
	add := func(kind byte, name, link string, content []byte) {
		err = errors.Join(err, archive.WriteHeader(&tar.Header{Typeflag: kind, Name: "bases/" + name, Linkname: link, Mode: 0o755, Size: int64(len(content))}))
		_, writeErr := archive.Write(content)
		err = errors.Join(err, writeErr)
	}
	file := func(name string, content []byte) { add(tar.TypeReg, name, "", content) }
	add(tar.TypeDir, "overlay/", "", nil)
	for _, base := range bases {
		const media = "application/vnd.docker."
		var (
			top       string
			lower     []string
			described []object
		)
		for i, extent := range base.Layers {
			layer, diff := base.layerID(i), base.diffID(i)
			link := base32.StdEncoding.EncodeToString([]byte(layer))[:26]
			add(tar.TypeDir, "overlay/"+layer+"/diff/", "", nil)
			add(tar.TypeSymlink, "overlay/l/"+link, "../"+layer+"/diff", nil)
			file("overlay/"+layer+"/link", []byte(link))
			if i > 0 {
				file("overlay/"+layer+"/lower", []byte(strings.Join(lower, ":")))
			}
			file("overlay-layers/"+layer+".layer", append(encode(object{
				"id": layer, "parent": top, "created": epoch, "diff-digest": diff, "diff-size": extent.Bytes, "compressed-diff-digest": diff, "compressed-size": extent.Bytes,
			}), '\n'))
			top, lower = layer, slices.Insert(lower, 0, "l/"+link)
			described = append(described, object{"mediaType": media + "image.rootfs.diff.tar", "size": extent.Bytes, "digest": diff})
		}
		config := base.config()
		id := hexDigest(config)
		manifest := encode(object{
			"schemaVersion": 2, "mediaType": media + "distribution.manifest.v2+json",
			"config": object{"mediaType": media + "container.image.v1+json", "size": len(config), "digest": "sha256:" + id},
			"layers": described,
		})
		file("overlay-images/"+id+"/manifest", manifest)
		file("overlay-images/"+id+"/="+base64.StdEncoding.EncodeToString([]byte("sha256:"+id)), config)
		images = append(images, object{
			"id": id, "layer": top, "names": []string{base.name() + ":latest"}, "created": epoch, "metadata": "{}",
			"digest":           "sha256:" + hexDigest(manifest),
			"big-data-names":   []string{"manifest", "sha256:" + id},
			"big-data-sizes":   object{"manifest": len(manifest), "sha256:" + id: len(config)},
			"big-data-digests": object{"manifest": "sha256:" + hexDigest(manifest), "sha256:" + id: "sha256:" + id},
		})
	}
	file("overlay-images/images.json", encode(images))
	file("overlay-images/images.lock", nil)
	file("overlay-layers/layers.lock", nil)
	file("overlay-layers/none.layer", nil)
	err = errors.Join(err, archive.Close())
	return out.Bytes(), err
}
