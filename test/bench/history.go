//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const (
	fewEnded, manyEnded = 60, 100_000
	readRounds          = 201
)

// reading is a request, and its times on the short history and on the long.
type reading struct {
	// path may have $job, $leader, $last and $name, which are those of a job.
	path string
	// rows is the least that its answer must have.
	rows      int
	few, many series
}

// readings have a limit where the short history could not fill a page.
func readings() []reading {
	const list, page, shown = "/v1/sandboxes", api.DefaultPageSize, 25
	return []reading{
		{path: list, rows: page},
		{path: list + "?status=running"},
		{path: list + "?status=failed&limit=3", rows: 3},
		{path: list + "?status=destroyed,failed", rows: page},
		{path: list + "?before=$last", rows: page},
		{path: list + "?name=$name", rows: 1},
		{path: list + "?name=" + leaderName + "&limit=3", rows: 3},
		{path: list + `?labels={"env":"prod"}`, rows: page},
		{path: list + `?labels={"job":"$job"}`, rows: jobSandboxes},
		{path: list + `?labels={"env":"prod","job":"$job"}`, rows: jobSandboxes - 2},
		{path: list + `?labels={"env":"prod","team":"agents"}&limit=25`, rows: 25},
		{path: list + `?labels={"env":"test","team":"agents"}`}, // both are common, and none has both
		{path: list + "/$leader/timeline", rows: page},
		{path: list + "/$leader/forks", rows: 1 + jobForks},
		{path: "/v1/whoami"},
		{path: "/v1/account"},
		{path: "/v1/usage", rows: 30},
		{path: "/v1/usage/ledger", rows: page},
		{path: "/v1/usage/ledger?sandbox_id=$leader", rows: 1},
		{path: "/v1/audit", rows: page},
		{path: "/v1/admin/audit", rows: page},
		{path: "/v1/metrics"},
		{path: "/v1/metrics/timeseries", rows: 24},
		{path: "/metrics"},
		{path: "/console/"},
		{path: "/console/?show=running"},
		{path: "/console/?show=paused"},
		{path: "/console/?show=ended", rows: shown},
		{path: "/console/?show=all", rows: shown},
		{path: "/console/?show=all&before=$last", rows: shown},
		{path: "/console/?show=all&q=$name", rows: 1},
		{path: "/console/?show=all&q=env=prod", rows: shown},
		{path: "/console/sandboxes/$leader", rows: shown},
		{path: "/console/usage", rows: shown},
		{path: "/console/usage?last=90+days", rows: shown},
		{path: "/console/audit", rows: shown},
		{path: "/console/accounts", rows: 1},
		{path: "/console/templates"},
		{path: "/console/keys", rows: 2},
		{path: "/console/hosts"},
	}
}

// reader is a server with a history, and a client that is signed in to its console.
type reader struct {
	*testbed.Server
	jobs []job
	http http.Client
}

// open starts the server on a history of some ended sandboxes.
func (r *reader) open(ctx context.Context, ended int) (err error) {
	began := time.Now()
	if r.jobs, err = seedHistory(ctx, r.DataDir(), ended/jobSandboxes); err != nil {
		return fmt.Errorf("seed: %w", err)
	}
	fmt.Fprintf(os.Stderr, "bench: wrote %d sandboxes and %d events in %.0f s\n", ended, len(r.jobs)*jobEvents, time.Since(began).Seconds())
	if err := r.Start("--pool-max", "0"); err != nil {
		return err
	}
	r.http.Jar, _ = cookiejar.New(nil) // it cannot fail
	r.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := r.http.PostForm(r.URL+"/console/sign-in", url.Values{"key": {r.Key}})
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusSeeOther {
		err = fmt.Errorf("sign in: %s", response.Status)
	}
	return errors.Join(err, response.Body.Close())
}

// get times a request, and counts the objects or table rows in its answer. It asks about any job
// that has a page of sandboxes before its last, so that a long history is not read in one place only.
func (r *reader) get(ctx context.Context, path string, into *series) (rows int, _ error) {
	const first = fewEnded/jobSandboxes - 1
	j := r.jobs[first+rand.IntN(len(r.jobs)-first)]
	path = strings.NewReplacer("$job", j.label, "$leader", j.leader, "$last", j.lastID, "$name", j.lastName, `"`, "%22", "{", "%7B", "}", "%7D").Replace(path)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.URL+path, nil)
	if err != nil {
		return 0, err
	}
	mark := "<tr"
	if !strings.HasPrefix(path, "/console/") {
		request.Header.Set(api.KeyHeader, r.Key)
	}
	if strings.HasPrefix(path, "/v1/") {
		mark = "{"
	}
	var body []byte
	err = into.addNow(func() error {
		response, err := r.http.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, err = io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %.300s", response.Status, body)
		}
		return err
	})
	return bytes.Count(body, []byte(mark)), err
}

// measureHistory asks the same of two servers, which take turns to be first.
func (r *results) measureHistory(ctx context.Context, seed *testbed.Server) (err error) {
	var few, many reader
	for _, one := range []struct {
		*reader
		ended int
	}{{&few, fewEnded}, {&many, manyEnded}} {
		if one.Server, err = testbed.NewServer(seed); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, one.Close()) }()
		if err := one.open(ctx, one.ended); err != nil {
			return err
		}
		seed = one.Server
	}
	unix.Sync() // so that nothing is timed while the history is written back
	r.history = readings()
	for round := range readRounds {
		for i := range r.history {
			if err := r.history[i].take(ctx, &few, &many, round%2); err != nil {
				return fmt.Errorf("%s: %w", r.history[i].path, err)
			}
		}
	}
	return nil
}

func (g *reading) take(ctx context.Context, few, many *reader, first int) error {
	var (
		rows [2]int
		errs [2]error
	)
	for _, i := range []int{first, 1 - first} {
		rows[i], errs[i] = []*reader{few, many}[i].get(ctx, g.path, []*series{&g.few, &g.many}[i])
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return err
	}
	if min(rows[0], rows[1]) < g.rows {
		return fmt.Errorf("the answers have %d and %d rows, and should have at least %d", rows[0], rows[1], g.rows)
	}
	return nil
}
