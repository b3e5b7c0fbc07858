package mcp

import "time"

// docs/mcp.md gives each of these.
const (
	// DefaultMaxSandboxes is how many a session may have at once.
	DefaultMaxSandboxes = 8
	// DefaultSessionTimeout is how long an HTTP session lasts with no request open.
	DefaultSessionTimeout = 30 * time.Minute
	// MinTokenBytes is the length of the shortest bearer token.
	MinTokenBytes = 16

	maxSessions     = 1000
	maxMessageBytes = 16 << 20

	// Many clients give up on a call after 60 s. That leaves room for api.InterruptGrace.
	defaultTimeout = 45 * time.Second
	maxTimeout     = time.Hour
	// firstLook is how long a background command is watched before its start is reported.
	firstLook     = 2 * time.Second
	progressEvery = 5 * time.Second
	// saveWait bounds the saving of long output, and catchUpWait the reading of what a process has already written.
	saveWait    = 5 * time.Second
	catchUpWait = 10 * time.Second

	leaseMinutes = 10
	renewEvery   = time.Minute
	// cleanupWait bounds each step that is still taken for a client that has gone.
	cleanupWait = 30 * time.Second

	maxShownBytes      = 12 << 10 // of a stream, a value or a traceback
	maxKeptBytes       = 1 << 20  // of a stream, for a file in the sandbox
	maxReadBytes       = 32 << 10
	maxListBytes       = 12 << 10
	maxErrorBytes      = 4 << 10
	maxNoteBytes       = 300 // of a name, a reason or a command in a list
	maxListedProcesses = 5

	maxImages = 4
	// maxImageBytes is for all of a result's. The official Python client takes no message over 1 MiB by HTTP.
	maxImageBytes = 512 << 10
	maxImageSide  = 2000
	// Up to these, a larger image is shrunk.
	maxImageFileBytes = 16 << 20
	maxImagePixels    = 25_000_000
)
