//go:build linux

package treesync

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestMain(m *testing.M) {
	syscall.Umask(0) // as a Server needs
	m.Run()
}

// fataler is a test, or one run of a property.
type fataler interface {
	Helper()
	Fatalf(string, ...any)
	Cleanup(func())
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// pair is two real directories, with a Session on one and a Server on the other.
type pair struct {
	t       fataler
	base    string
	dirs    [2]string
	session *Session
	server  *Server
	mark    *os.File
	config  Config
	// between, if set, may act before a round, and change or lose its answer.
	between func(serve func() []byte) []byte
	// traffic counts the bytes of requests and answers.
	traffic int
}

func newPair(t fataler, local, remote map[string]string) *pair {
	base, err := os.MkdirTemp("", "treesync-")
	check(t, err)
	p := &pair{t: t, base: base, dirs: [2]string{base + "/here", base + "/there"}}
	p.config = Config{Dir: p.dirs[here], StateDir: base + "/state", Send: p.send}
	p.mark, err = os.Create(base + "/mark")
	check(t, err)
	for s, files := range []map[string]string{local, remote} {
		check(t, os.Mkdir(p.dirs[s], 0o755))
		for name, content := range files {
			p.write(side(s), name, content)
		}
	}
	p.restartClient()
	p.restartServer()
	t.Cleanup(func() {
		p.stopServer()
		_, _, _ = p.session.Close(), p.mark.Close(), os.RemoveAll(base)
	})
	return p
}

func (p *pair) restartClient() {
	if p.session != nil {
		check(p.t, p.session.Close())
	}
	var err error
	p.session, err = Open(p.config)
	check(p.t, err)
}

func (p *pair) stopServer() {
	if p.server != nil && p.server.tree.watcher != nil {
		go syscall.Close(p.server.tree.watcher.(*inotify).fd) // it takes the kernel a while
	}
}

func (p *pair) restartServer() {
	p.stopServer()
	p.server = NewServer(p.dirs[there], p.mark)
}

func (p *pair) send(_ context.Context, _ string, r io.Reader) (io.ReadCloser, error) {
	request, err := io.ReadAll(r)
	check(p.t, err)
	serve := func() []byte {
		var answer bytes.Buffer
		check(p.t, p.server.Serve(bytes.NewReader(request), &answer))
		p.traffic += len(request) + answer.Len()
		return answer.Bytes()
	}
	if p.between != nil {
		return io.NopCloser(bytes.NewReader(p.between(serve))), nil
	}
	return io.NopCloser(bytes.NewReader(serve())), nil
}

func (p *pair) path(s side, name string) string { return filepath.Join(p.dirs[s], name) }

// write makes a link of content that begins with "-> ".
func (p *pair) write(s side, name, content string) {
	p.t.Helper()
	check(p.t, os.MkdirAll(filepath.Dir(p.path(s, name)), 0o755))
	if target, isLink := strings.CutPrefix(content, "-> "); isLink {
		check(p.t, os.Symlink(target, p.path(s, name)))
	} else {
		check(p.t, os.WriteFile(p.path(s, name), []byte(content), 0o644))
	}
}

func (p *pair) remove(s side, names ...string) {
	for _, name := range names {
		check(p.t, os.RemoveAll(p.path(s, name)))
	}
}

func (p *pair) sync() Report {
	p.t.Helper()
	report, err := p.session.Sync(context.Background())
	if check(p.t, err); len(report.Failed) > 0 {
		p.t.Fatalf("the sync failed: %v", report.Failed)
	}
	return report
}

// read describes a directory with no help from the package. With modes it has directories too.
func read(dir string, modes bool) map[string]string {
	all := map[string]string{}
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir || (info.IsDir() && !modes) {
			return err
		}
		var text string
		if target, err := os.Readlink(path); err == nil {
			text = "-> " + target
		} else if data, err := os.ReadFile(path); err == nil {
			text = string(data)
		}
		if modes {
			text = fmt.Sprint(info.Mode(), " ", text)
		}
		all[path[len(dir)+1:]] = text
		return nil
	})
	return all
}

func (p *pair) has(s side, want map[string]string) {
	p.t.Helper()
	if got := read(p.dirs[s], false); !maps.Equal(got, want) {
		p.t.Fatalf("%s has %q, want %q", filepath.Base(p.dirs[s]), got, want)
	}
}

func (p *pair) agrees() {
	p.t.Helper()
	if mine, theirs := read(p.dirs[here], true), read(p.dirs[there], true); !maps.Equal(mine, theirs) {
		p.t.Fatalf("the sides differ:\n%q\n%q", mine, theirs)
	}
}

func numbered(count int) map[string]string {
	files := map[string]string{}
	for i := range count {
		files[fmt.Sprintf("keep/%d/%d", i%3, i)] = fmt.Sprint("file ", i)
	}
	return files
}
