//go:build !unix

package cli

import "os"

func notifyOfResize(chan<- os.Signal) {}
