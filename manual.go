// Package mayfly holds the manual, for the server to serve. The Go SDK is package client.
package mayfly

import "embed"

// Manual has README.md, the pages under docs, and the SDKs' examples.
//
//go:embed README.md docs/*.md examples/python/*.py examples/typescript/*.ts
var Manual embed.FS
