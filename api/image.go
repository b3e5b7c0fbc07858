package api

import (
	"slices"
	"strings"
)

// The built-in images, beside DefaultRootfs.
const (
	DevboxRootfs  = "devbox:1"
	BrowserRootfs = "browser"
)

// IsReference reports whether a rootfs is like an image's name, and not a template's. A bare
// word is far more often a slip than a wish for whatever Docker Hub has under that name.
func IsReference(rootfs string) bool { return strings.ContainsAny(rootfs, ":/@") }

// IsLocalImage reports whether a name is never looked for in a registry.
func IsLocalImage(name string) bool {
	return slices.Contains([]string{DefaultRootfs, DevboxRootfs, BrowserRootfs}, name) || strings.HasPrefix(name, ArchivePrefix) || strings.HasPrefix(name, TemplatePrefix)
}

// ArchivePrefix and the SHA-256 of a `docker save` archive, in hexadecimal, name the image that was loaded from it.
const ArchivePrefix = "sha256:"

// RegistryAuth lets the server pull from one registry. No guest sees it.
type RegistryAuth struct {
	Registry      string `json:"registry" doc:"Its host, such as ghcr.io or docker.io"`
	Username      string `json:"username,omitempty"`
	Password      string `json:"password,omitempty"`
	IdentityToken string `json:"identity_token,omitempty"`
	RegistryToken string `json:"registry_token,omitempty"`
}

// ImageRequest has an image pulled, or loaded from an archive.
type ImageRequest struct {
	Name         string         `json:"name,omitempty" doc:"An OCI reference. Its registry is asked even if it has been pulled before"`
	RegistryAuth []RegistryAuth `json:"registry_auth,omitempty"`
	Archive      string         `json:"archive,omitempty" doc:"In place of name: the id of an upload that docker save wrote, not compressed. It is used up"`
}

// Image describes one that has been pulled or loaded.
type Image struct {
	Name      string `json:"name" doc:"For rootfs"`
	Digest    string `json:"digest" doc:"Of its configuration, which is Docker's image id"`
	Durable   bool   `json:"durable,omitempty" doc:"It is safe in the server's bucket"`
	SizeBytes int64  `json:"size_bytes"`
	PulledAt  Time   `json:"pulled_at" format:"date-time"`
}

// Blob is an upload that waits to be used: a build's context, or an image's archive.
type Blob struct {
	ID    string `json:"id"`
	Bytes int64  `json:"bytes"`
}
