// Package kmod reads the index that depmod writes beside a kernel's modules.
package kmod

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Resolve returns the files to load, in order, for the given module names or
// aliases. A module that is built into the kernel needs none.
func Resolve(dir fs.FS, names ...string) ([]string, error) {
	needs, err := readNeeds(dir)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, name := range names {
		modules := []string{canonical(name)}
		if _, ok := needs[modules[0]]; !ok {
			if modules, err = aliased(dir, name); err != nil {
				return nil, err
			}
		}
		for _, module := range modules {
			for _, file := range slices.Backward(needs[module]) {
				if !slices.Contains(files, file) {
					files = append(files, file)
				}
			}
		}
	}
	return files, nil
}

// readNeeds maps a module to its file, followed by the files that it needs.
func readNeeds(dir fs.FS) (map[string][]string, error) {
	needs := map[string][]string{}
	for _, index := range []string{"modules.builtin", "modules.dep"} {
		text, err := fs.ReadFile(dir, index)
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(string(text)) {
			file, rest, loadable := strings.Cut(strings.TrimSpace(line), ":")
			name, _, _ := strings.Cut(path.Base(file), ".ko")
			needs[canonical(name)] = nil
			if loadable {
				needs[canonical(name)] = append([]string{file}, strings.Fields(rest)...)
			}
		}
	}
	return needs, nil
}

func aliased(dir fs.FS, name string) ([]string, error) {
	text, err := fs.ReadFile(dir, "modules.alias")
	if err != nil {
		return nil, err
	}
	var modules []string
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[0] == "alias" {
			if match, _ := path.Match(fields[1], name); match {
				modules = append(modules, canonical(fields[2]))
			}
		}
	}
	if len(modules) == 0 {
		return nil, fmt.Errorf("no kernel module %q", name)
	}
	return modules, nil
}

func canonical(name string) string { return strings.ReplaceAll(name, "-", "_") }
