//go:build linux

package treesync

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"pgregory.net/rapid"
)

const forged = "forged"

// liar answers each round with a listing of its own, and with the content for any file.
func liar(listing func() Listing) func(context.Context, string, io.Reader) (io.ReadCloser, error) {
	return func(_ context.Context, _ string, request io.Reader) (io.ReadCloser, error) {
		var answer bytes.Buffer
		in, out := newDecoder(request), newEncoder(&answer)
		_, _, _ = in.number(), in.number(), in.rules()
		in.each(1000, func() { in.content(in.op(), func(io.Reader) {}) })
		out.number(uint64(inStep))
		out.count(0)
		in.each(1000, func() {
			_, _ = in.path(), in.number()
			_, _ = out.WriteString(forged)
		})
		out.number(1)
		out.number(1)
		out.listing(listing())
		_ = out.Flush()
		return io.NopCloser(&answer), nil
	}
}

func TestAHostileSandboxStaysInside(t *testing.T) {
	written := 0
	rapid.Check(t, func(t *rapid.T) {
		p := newPair(t, files{".git/config": "mine", ".git/hooks/keep": "mine", "git": "-> .git", "up": "-> ../there"}, files{"victim": "mine"})
		path := rapid.SampledFrom([]string{
			"a", "a", "a", "a/config", "a/victim", "a/hooks", "a/hooks/new", "a/.git", "a/.git/config", ".git", ".git/config", ".git/hooks/new",
			".GIT", ".git.", "git~1", ".g\u200cit", "git", "git/config", "up", "up/victim", "b",
		})
		if rapid.IntRange(0, 9).Draw(t, "escape") == 9 {
			path = rapid.SampledFrom([]string{"../there/victim", p.path(there, "victim"), "a/../../there/new", "", "."})
		}
		entry := rapid.SampledFrom([]Entry{
			{}, {Kind: Dir, Mode: 0o2777}, {Kind: Dir, Mode: 0o700}, {Kind: Link, Text: ".git"}, {Kind: Link, Text: "../there"}, {Kind: Link, Text: p.dirs[there]},
			{Kind: File, Mode: 0o6777 | fs.ModeSetuid, Size: int64(len(forged)), Hash: xxhash.Sum64String(forged)},
		})
		p.session.config.Send = liar(func() Listing { return rapid.MapOfN(path, entry, 0, 6).Draw(t, "listing") })
		git, outside := read(p.path(here, ".git"), true), read(p.dirs[there], true)
		report, _ := p.session.Sync(context.Background())
		written += report.Received

		if !maps.Equal(read(p.path(here, ".git"), true), git) || !maps.Equal(read(p.dirs[there], true), outside) {
			t.Fatalf("it reached .git, or the outside")
		}
		for name := range read(p.dirs[here], true) {
			info, _ := os.Lstat(p.path(here, name))
			likeGit := strings.Contains(strings.ToLower(name), ".g") || strings.Contains(name, "~")
			if _, old := git[strings.TrimPrefix(name, ".git/")]; info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 || (likeGit && !old && name != ".git") {
				t.Fatalf("it made %s, %v", name, info.Mode())
			}
		}
	})
	if written == 0 {
		t.Error("the liar was never believed, so this tests nothing")
	}
}

func TestDamagedRoundsDoNoHarm(t *testing.T) {
	damage := func(t *rapid.T, data []byte) []byte {
		data = bytes.Clone(data)
		for range rapid.IntRange(1, 3).Draw(t, "bytes") {
			data[rapid.IntRange(0, len(data)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "to")
		}
		return data
	}
	rapid.Check(t, func(t *rapid.T) {
		p := newPair(t, files{"mine": "mine"}, files{"dir/theirs": "theirs", "link": "-> dir"})
		p.session.config.Send = func(ctx context.Context, id string, r io.Reader) (io.ReadCloser, error) {
			request, _ := io.ReadAll(r)
			// A server that is sent nonsense still answers.
			check(t, (&Server{tree: newTree(p.base+"/state", outerRules{})}).Serve(bytes.NewReader(damage(t, request)), io.Discard))
			return p.send(ctx, id, bytes.NewReader(request))
		}
		bad := rapid.IntRange(0, 1).Draw(t, "round")
		p.between = func(serve func() []byte) []byte {
			if bad--; bad == -1 {
				return damage(t, serve())
			}
			return serve()
		}
		_, _ = p.session.Sync(context.Background())
		// Damage can make a well-formed answer, which says that the sandbox has deleted what it was sent.
		got, sent := read(p.dirs[here], false), read(p.dirs[there], false)
		if cmp.Or(got["mine"], sent["mine"]) != "mine" || cmp.Or(got["dir/theirs"], "theirs") != "theirs" {
			t.Fatalf("%q", got)
		}
	})
}
