//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const (
	syncedFiles  = 10_000
	syncRounds   = 3
	editsInRound = 5
)

type syncResult struct{ tar, first, oneFile series }

func syncedName(i int) string { return fmt.Sprintf("pkg%d/part%d/file%d.go", i/500, i/20, i) }

// writeProject makes files of 100 bytes to 8 KiB, 20 to a directory.
func writeProject(dir string) (err error) {
	random := rand.NewChaCha8([32]byte{})
	for i := 0; i < syncedFiles && err == nil; i++ {
		name, data := filepath.Join(dir, syncedName(i)), make([]byte, 100+random.Uint64()%8092)
		_, _ = random.Read(data)
		err = cmp.Or(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, data, 0o644))
	}
	ignored := "node_modules/ __pycache__/ *.py[cod] *.o *.so *.log .env .venv/ /build /dist target/ .DS_Store *.swp coverage.* !keep.log"
	return cmp.Or(err, os.WriteFile(filepath.Join(dir, ".gitignore"), []byte(strings.ReplaceAll(ignored, " ", "\n")), 0o644))
}

// measureSync times the commands that a user would type, each in a new sandbox.
func (r *results) measureSync(ctx context.Context, s *testbed.Server) error {
	dir := filepath.Join(s.Dir, "project")
	defer os.RemoveAll(dir)
	if err := cmp.Or(writeProject(dir), s.Start("--pool-max", "0")); err != nil {
		return err
	}
	timed := func(into *series, id, script, says string) error {
		return into.add(func() error {
			cmd := exec.CommandContext(ctx, "sh", "-c", script, testbed.Binary(), id)
			cmd.Dir, cmd.Env = dir, append(os.Environ(), "MAYFLY_URL="+s.URL, "MAYFLY_API_KEY="+s.Key, "XDG_CACHE_HOME="+s.Dir)
			if out, err := cmd.CombinedOutput(); err != nil || string(out) != says {
				return fmt.Errorf("%s said %q (%w)", script, out, err)
			}
			return nil
		})
	}
	const sync = `"$0" sandbox sync "$1" . /srv`
	for round := range 2 * syncRounds {
		sb, err := s.Client.Create(ctx, api.CreateRequest{})
		if err != nil {
			return err
		}
		if round%2 == 0 {
			err = timed(&r.sync.tar, sb.ID, `tar -c . | "$0" sandbox exec "$1" -- tar -x -C /srv`, "")
		} else {
			err = timed(&r.sync.first, sb.ID, sync, "sent 10,001 files\n")
			for edit := 0; edit < editsInRound && err == nil; edit++ {
				name := filepath.Join(dir, syncedName(rand.IntN(syncedFiles)))
				err = cmp.Or(os.WriteFile(name, fmt.Append(nil, round, edit), 0o644), timed(&r.sync.oneFile, sb.ID, sync, "sent 1 file\n"))
			}
		}
		if _, destroyErr := s.Client.Destroy(ctx, sb.ID); err != nil || destroyErr != nil {
			return cmp.Or(err, destroyErr)
		}
	}
	return s.Stop()
}
