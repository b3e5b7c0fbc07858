package oci

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
)

const maxLinks = 8

// archive is where each member of a tar file is. Names are only ever keys here.
type archive struct {
	files map[string]*io.SectionReader
	links map[string]string
}

// ReadArchive finds the one image in what `docker save` wrote, or in a tar file of an OCI
// layout. Its layers are read from file when they are opened.
func ReadArchive(file *io.SectionReader) (*Image, error) {
	a, err := indexArchive(file)
	if err != nil {
		return nil, err
	}
	configName, layerNames, err := a.contents()
	if err != nil {
		return nil, err
	}
	var config json.RawMessage
	text, err := a.decode(configName, &config)
	if err != nil {
		return nil, err
	}
	var layers []Layer
	for _, name := range layerNames[:min(len(layerNames), api.MaxImageLayers+1)] {
		member, err := a.find(name)
		if err != nil {
			return nil, err
		}
		layers = append(layers, Layer{Bytes: member.Size(), open: func() (io.ReadCloser, error) {
			return io.NopCloser(io.NewSectionReader(member, 0, member.Size())), nil
		}})
	}
	return newImage(text, layers)
}

func indexArchive(file *io.SectionReader) (*archive, error) {
	magic := make([]byte, len(zstdMagic))
	if _, _ = file.ReadAt(magic, 0); bytes.HasPrefix(magic, gzipMagic) || bytes.Equal(magic, zstdMagic) {
		return nil, invalid("it is compressed; upload the tar file itself")
	}
	a, members := &archive{map[string]*io.SectionReader{}, map[string]string{}}, tar.NewReader(file)
	for range api.MaxArchiveEntries + 1 {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return a, nil
		}
		if err != nil {
			return nil, invalid("it is not a whole tar archive (%v); make one with `docker save -o FILE IMAGE`", err)
		}
		if len(header.Name)+len(header.Linkname) > api.MaxPathBytes {
			continue
		}
		// Cloned, since a name may be a part of a megabyte of PAX records.
		switch name := strings.Clone(path.Clean(header.Name)); header.Typeflag {
		case tar.TypeReg:
			offset, _ := file.Seek(0, io.SeekCurrent) // that cannot fail
			a.files[name] = io.NewSectionReader(file, offset, header.Size)
		case tar.TypeSymlink: // as for a layer that appears twice
			a.links[name] = path.Join(path.Dir(name), header.Linkname)
		case tar.TypeLink:
			a.links[name] = strings.Clone(path.Clean(header.Linkname))
		}
	}
	return nil, invalid("it has more than %d entries, so it is not what `docker save` writes; `docker import` makes an image of a filesystem", api.MaxArchiveEntries)
}

func (a *archive) find(name string) (*io.SectionReader, error) {
	for at, left := path.Clean(name), maxLinks; at != "" && left > 0; at, left = a.links[at], left-1 {
		if member := a.files[at]; member != nil {
			return member, nil
		}
	}
	return nil, invalid("it has no file %.200q; make one with `docker save -o FILE IMAGE`", name)
}

func (a *archive) decode(name string, into any) ([]byte, error) {
	member, err := a.find(name)
	if err != nil {
		return nil, err
	}
	if member.Size() > api.MaxImageConfigBytes {
		return nil, invalid("its %.200q is over the limit of %d bytes", name, api.MaxImageConfigBytes)
	}
	text, err := io.ReadAll(io.NewSectionReader(member, 0, member.Size()))
	if err == nil {
		err = json.Unmarshal(text, into)
	}
	if err != nil {
		return nil, invalid("its %.200q cannot be read: %v", name, err)
	}
	return text, nil
}

func (a *archive) contents() (config string, layers []string, _ error) {
	const manifest, index = "manifest.json", "index.json"
	if a.files[manifest] == nil && a.files[index] != nil {
		return a.layout(index)
	}
	var images []struct {
		Config string
		Layers []string
	}
	if _, err := a.decode(manifest, &images); err != nil {
		return "", nil, err
	}
	if len(images) != 1 {
		return "", nil, invalid("it holds %d images; save just one", len(images))
	}
	return images[0].Config, images[0].Layers, nil
}

type descriptor struct {
	Digest   string
	Platform *struct{ Architecture string }
}

func (d descriptor) name() string { return "blobs/" + strings.Replace(d.Digest, ":", "/", 1) }

// layout follows an OCI layout's indexes to the manifest for amd64.
func (a *archive) layout(name string) (config string, layers []string, _ error) {
	for range maxLinks {
		var node struct {
			Manifests, Layers []descriptor
			Config            descriptor
		}
		if _, err := a.decode(name, &node); err != nil {
			return "", nil, err
		}
		if node.Config.Digest != "" {
			for _, layer := range node.Layers {
				layers = append(layers, layer.name())
			}
			return node.Config.name(), layers, nil
		}
		fitting := 0
		for _, next := range node.Manifests {
			if next.Platform == nil || next.Platform.Architecture == "amd64" {
				name, fitting = next.name(), fitting+1
			}
		}
		if fitting != 1 {
			return "", nil, invalid("it holds %d images for amd64; save just one", fitting)
		}
	}
	return "", nil, invalid("its indexes lead to no image")
}
