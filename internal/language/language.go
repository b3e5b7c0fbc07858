// Package language says how programs in each language are built and run. A language is one
// file, which registers it. Nothing here runs anything.
package language

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Default is the language of a program that names none.
const Default = "python"

// Language is a toolchain in a guest.
type Language struct {
	// Names begins with its own. The rest are what data sets and Markdown call it.
	Names []string
	// Rootfs is a built-in image that has it.
	Rootfs string
	// Version prints the toolchain's.
	Version []string
	Env     map[string]string
	// Warm is a shell script that is run once, before the snapshot. What it leaves in /tmp, which is HOME, stays.
	Warm string
	// OutOfMemory matches the last words of a runtime that could not allocate.
	OutOfMemory *regexp.Regexp

	// Test returns a program that runs code and then tests, and writes evidence to descriptor 3
	// once those have ended. It must also exit with 0. evidence needs no quoting. An error means
	// that these could not be tests. Python's recipes are empty, since the judge has its own runner for it.
	Test func(code, tests, evidence string) (Recipe, error)
	// Main returns code as a program of its own.
	Main func(code string) Recipe
}

// Recipe is a program's files, and the commands that build it, if it needs that, and run it.
type Recipe struct {
	Files      map[string]string
	Build, Run []string
}

var all []*Language

func register(l *Language) *Language {
	all = append(all, l)
	return l
}

// Name is the language's own.
func (l *Language) Name() string { return l.Names[0] }

// Find returns the language with a name, or the default for none.
func Find(name string) (*Language, error) {
	var known []string
	for _, l := range all {
		if slices.Contains(l.Names, strings.ToLower(cmp.Or(name, Default))) {
			return l, nil
		}
		known = append(known, l.Name())
	}
	return nil, fmt.Errorf("unknown language %.40q; choose one of %s, or test it with a command", name, strings.Join(known, ", "))
}
