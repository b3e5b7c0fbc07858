// Package mayfly holds the manual, for the server to serve. The Go SDK is package client.
package mayfly

import "embed"

// Manual has README.md, and the pages under docs.
//
//go:embed README.md docs/*.md
var Manual embed.FS
