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
)

// Pulling an image into buildah takes minutes under emulation. So each base is instead described
// as an image of one layer in an "additional image store" of containers/storage, and its root
// filesystem, which the host already has, is mounted as that layer's directory.

// Base is an image that a Dockerfile names.
type Base struct {
	// Digest is that of its files and its configuration.
	Digest string
	// Config is the "config" object of an OCI image.
	Config json.RawMessage
	// Offset and Bytes are its place on the bases' drive.
	Offset, Bytes int64
}

const defaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

func hexDigest(text []byte) string { return fmt.Sprintf("%x", sha256.Sum256(text)) }

// layerID stands in for the digest of a tar archive that is never made.
func (b Base) layerID() string { return hexDigest([]byte(b.Digest)) }

func (b Base) name() string { return "localhost/" + b.layerID()[:20] }

func (b Base) dir() string { return "overlay/" + b.layerID() + "/diff" }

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
	return encode(object{
		"architecture": "amd64", "os": "linux", "created": epoch, "config": fields, "history": []object{{"created": epoch}},
		"rootfs": object{"type": "layers", "diff_ids": []string{"sha256:" + b.layerID()}},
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
		layer, config := base.layerID(), base.config()
		id, link := hexDigest(config), base32.StdEncoding.EncodeToString([]byte(layer))[:26]
		add(tar.TypeDir, base.dir()+"/", "", nil)
		add(tar.TypeSymlink, "overlay/l/"+link, "../"+layer+"/diff", nil)
		file("overlay/"+layer+"/link", []byte(link))
		file("overlay-layers/"+layer+".layer", append(encode(object{
			"id": layer, "created": epoch, "diff-digest": "sha256:" + layer, "diff-size": base.Bytes,
			"compressed-diff-digest": "sha256:" + layer, "compressed-size": base.Bytes,
		}), '\n'))

		const media = "application/vnd.docker."
		manifest := encode(object{
			"schemaVersion": 2, "mediaType": media + "distribution.manifest.v2+json",
			"config": object{"mediaType": media + "container.image.v1+json", "size": len(config), "digest": "sha256:" + id},
			"layers": []object{{"mediaType": media + "image.rootfs.diff.tar", "size": base.Bytes, "digest": "sha256:" + layer}},
		})
		file("overlay-images/"+id+"/manifest", manifest)
		file("overlay-images/"+id+"/="+base64.StdEncoding.EncodeToString([]byte("sha256:"+id)), config)
		images = append(images, object{
			"id": id, "layer": layer, "names": []string{base.name() + ":latest"}, "created": epoch, "metadata": "{}",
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
