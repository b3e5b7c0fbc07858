//go:build linux

package main

import (
	"maps"
	"slices"
	"strings"
)

// state is named facts. One that is absent is empty.
type state map[string]string

// under returns the facts whose names have a prefix, by the rest of their names.
func (s state) under(prefix string) state {
	part := state{}
	for name, value := range s {
		if rest, ok := strings.CutPrefix(name, prefix); ok && value != "" {
			part[rest] = value
		}
	}
	return part
}

// replace makes part the only facts with a prefix.
func (s state) replace(prefix string, part state) {
	maps.DeleteFunc(s, func(name, _ string) bool { return strings.HasPrefix(name, prefix) })
	for rest, value := range part {
		s[prefix+rest] = value
	}
}

func (s state) names() []string { return slices.Sorted(maps.Keys(s)) }

// model is every state that something may be in. That is one, but for a while after a call
// that was not acknowledged: such a call has happened whole, or not at all.
type model struct {
	of    string
	legal []state
}

func newModel(of string, initial state) *model { return &model{of, []state{initial}} }

// now is the state, which must be certain.
func (m *model) now() state {
	expect(len(m.legal) == 1, "%s could still be any of %v", m.of, m.legal)
	return m.legal[0]
}

// may reports whether a fact has some value in any legal state.
func (m *model) may(name, value string) bool {
	return slices.ContainsFunc(m.legal, func(s state) bool { return s[name] == value })
}

// change makes a call whose effect is edit. If that fails, the effect is left in doubt.
func (m *model) change(edit func(state), call func()) {
	var after []state
	for _, s := range m.legal {
		s = maps.Clone(s)
		edit(s)
		after = append(after, s)
	}
	m.legal = distinct(slices.Concat(m.legal, after))
	call()
	m.legal = distinct(after)
}

func (m *model) set(name, value string, call func()) {
	m.change(func(s state) { s[name] = value }, call)
}

// observe keeps the states whose facts with a prefix are just those that were seen, and fails if that is none.
func (m *model) observe(prefix string, seen state) {
	var fitting, others []state
	for _, s := range m.legal {
		if maps.Equal(s.under(prefix), seen.under("")) {
			fitting = append(fitting, s)
		} else {
			others = append(others, s.under(prefix))
		}
	}
	expect(len(fitting) > 0, "%s has %s %v, but what was acknowledged allows only %v", m.of, prefix, seen.under(""), others)
	m.legal = fitting
}

// observeOne is for a fact whose name begins no other's.
func (m *model) observeOne(name, value string) { m.observe(name, state{"": value}) }

func distinct(all []state) (some []state) {
	for _, s := range all {
		if !slices.ContainsFunc(some, func(other state) bool { return maps.Equal(s.under(""), other.under("")) }) {
			some = append(some, s)
		}
	}
	return some
}
