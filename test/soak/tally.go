//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
)

// clusterOnly are the operations that one machine refuses.
var clusterOnly = []string{"drain-host", "undrain-host", "remove-host"}

type count struct{ succeeded, refused, cut int }

// tally counts the mix's steps, and requests by the operations of the API's description.
type tally struct {
	routes *http.ServeMux

	mu                sync.Mutex
	steps, operations map[string]*count
	requests          int64
}

// operationID is a handler only so that a ServeMux can find it.
type operationID string

func (operationID) ServeHTTP(http.ResponseWriter, *http.Request) {}

func newTally(description string) (*tally, error) {
	var parsed struct {
		Paths map[string]map[string]struct{ OperationID operationID }
	}
	err := json.Unmarshal([]byte(description), &parsed)
	t := &tally{routes: http.NewServeMux(), steps: map[string]*count{}, operations: map[string]*count{}}
	for path, methods := range parsed.Paths {
		for method, operation := range methods {
			if id := operation.OperationID; !slices.Contains(clusterOnly, string(id)) {
				t.routes.Handle(strings.ToUpper(method)+" "+path, id)
				t.operations[string(id)] = &count{}
			}
		}
	}
	for _, s := range slices.Concat(mix, costlySteps) {
		t.steps[s.name] = &count{}
	}
	return t, err
}

// counting is a transport whose requests are tallied.
type counting struct {
	*tally
	next http.RoundTripper
}

func (c counting) RoundTrip(r *http.Request) (*http.Response, error) {
	route, _ := c.routes.Handler(r)
	id, _ := route.(operationID)
	response, err := c.next.RoundTrip(r)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests++
	switch n := c.operations[string(id)]; {
	case n == nil:
	case err != nil:
		n.cut++
	case response.StatusCode >= http.StatusBadRequest:
		n.refused++
	default:
		n.succeeded++
	}
	return response, err
}

func (t *tally) step(name string, succeeded bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := t.steps[name]; n != nil && succeeded {
		n.succeeded++
	} else if n != nil {
		n.cut++
	}
}

// neediest returns the step that has succeeded least, and of those the one that has been tried least.
func (t *tally) neediest(steps []step) step {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.MinFunc(steps, func(a, b step) int {
		return cmp.Or(t.steps[a.name].succeeded-t.steps[b.name].succeeded, t.steps[a.name].cut-t.steps[b.name].cut)
	})
}

// excuse takes what this machine cannot do out of what must succeed.
func (t *tally) excuse(step string, operations ...string) {
	delete(t.steps, step)
	for _, id := range operations {
		delete(t.operations, id)
	}
}

func (t *tally) neverSucceeded() (names []string) {
	for _, counts := range []map[string]*count{t.steps, t.operations} {
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			if counts[name].succeeded == 0 {
				names = append(names, name)
			}
		}
	}
	return names
}

func (t *tally) print(to io.Writer) {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nSTEP\tSUCCEEDED\tCUT BY A KILL")
	for _, name := range slices.Sorted(maps.Keys(t.steps)) {
		fmt.Fprintf(table, "%s\t%d\t%d\n", name, t.steps[name].succeeded, t.steps[name].cut)
	}
	fmt.Fprintln(table, "\nOPERATION\tSUCCEEDED\tREFUSED\tUNANSWERED")
	for _, name := range slices.Sorted(maps.Keys(t.operations)) {
		n := t.operations[name]
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\n", name, n.succeeded, n.refused, n.cut)
	}
	_ = table.Flush()
}
