// Package version identifies this build.
package version

// Version is set by the linker in `make build`.
var Version = "dev"
