package store

import (
	"errors"
)

// ErrTooMany refuses a record that would pass the limit on its kind.
var ErrTooMany = errors.New("too many")

// ErrInUse refuses to delete, or to add again, a record that is still needed.
var ErrInUse = errors.New("in use")

// ErrNotFound is a record that does not exist, or is another owner's.
var ErrNotFound = errors.New("not found")

// Errors that callers branch on.
var (
	ErrNameTaken   = errors.New("name taken")
	ErrWrongStatus = errors.New("wrong status")
)
