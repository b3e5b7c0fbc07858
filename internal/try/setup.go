package try

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/api"
)

// keptSetups is how many of one directory's snapshots are kept: for a few branches, or a few hooks.
const keptSetups = 3

// lockfiles say what a setup installs. Manifests are among them, for projects that lock nothing.
var lockfiles = strings.Fields(`*.lock *.lockb *.lockfile *-lock.json *-lock.yaml *.lock.json npm-shrinkwrap.json package.json
	go.mod go.sum go.work Cargo.toml pyproject.toml pylock*.toml setup.py setup.cfg Pipfile *requirements*.txt constraints*.txt requirements/*
	environment.yml Gemfile composer.json mix.exs pom.xml build.gradle build.gradle.kts *.csproj Package.resolved .tool-versions`)

// isLockfile also takes a file that the setup names, such as its own script.
func (t *Trial) isLockfile(name string) bool {
	for _, pattern := range slices.Concat(lockfiles, t.Lockfiles) {
		pattern = path.Clean(pattern)
		parts := strings.Split(name, "/")
		if matched, _ := path.Match(pattern, path.Join(parts[max(0, len(parts)-1-strings.Count(pattern, "/")):]...)); matched {
			return true
		}
	}
	words := strings.FieldsFunc(t.Setup, func(r rune) bool { return strings.ContainsRune(" \t\n;&|<>()'\"=", r) })
	return slices.ContainsFunc(words, func(word string) bool { // after any cd
		return strings.HasSuffix("/"+name, path.Clean("/"+word))
	})
}

// snapshotName is a prefix for the directory, and a hash of all that the setup depends on.
func (t *Trial) snapshotName(ctx context.Context) (prefix, name string) {
	dir, _ := filepath.Abs(t.Dir)
	project, key := sha256.Sum256([]byte(dir)), sha256.New()
	image := cmp.Or(t.Base.Rootfs, api.DefaultRootfs)
	if template, err := t.client.Template(ctx, image); err == nil { // it may be built again under its name
		image = template.ID
	}
	fmt.Fprintf(key, "%q %q %q %q %d %q %q\n", t.Setup, t.Workdir, image, cmp.Or(t.Base.Shape, api.DefaultShape), t.Base.DiskMiB, t.Base.Envs, t.SetupEgress)
	for _, file := range slices.Sorted(maps.Keys(t.files)) {
		if t.isLockfile(file) {
			fmt.Fprintf(key, "%q %s\n", file, fingerprint(t.files[file]))
		}
	}
	prefix = fmt.Sprintf("try-%x-", project[:6])
	return prefix, fmt.Sprintf("%s%x", prefix, key.Sum(nil)[:12])
}

// prepare returns a sandbox that has the tree as it is now, after the setup, with the test's egress rules.
func (t *Trial) prepare(ctx context.Context) (id string, cached bool, err error) {
	request := t.Base
	request.DestroyAfterIdleSeconds, request.Egress = orphanSeconds, t.Egress
	if t.Setup == "" {
		id, err = t.createWithFiles(ctx, request, false)
		return id, false, err
	}
	prefix, name := t.snapshotName(ctx)
	restore := api.CreateRequest{SnapshotID: name, Envs: request.Envs, Egress: request.Egress, Lifetime: request.Lifetime}
	if !t.NoCache {
		id, err = t.createWithFiles(ctx, restore, true)
		if err == nil {
			t.Note("skipped the setup: it and the lockfiles have not changed (--no-cache runs it)")
		}
		if reason := api.ReasonOf(err); reason != api.ReasonNotFound && reason != api.ReasonUnrestorable {
			return id, true, err
		}
	}
	request.Egress = t.SetupEgress
	if err := t.runSetup(ctx, request, name); err != nil {
		return "", false, err
	}
	t.forgetOld(ctx, prefix)
	// The test has a new VM, which no connection of the setup's reaches.
	sb, err := t.Create(ctx, restore)
	return sb.ID, false, err
}

func (t *Trial) createWithFiles(ctx context.Context, request api.CreateRequest, hasOlder bool) (string, error) {
	sb, err := t.Create(ctx, request)
	if err != nil {
		return "", err
	}
	if hasOlder {
		err = t.update(ctx, sb.ID)
	} else {
		err = t.change(ctx, sb.ID, t.Dir, nil, slices.Sorted(maps.Keys(t.files)), inThePast)
	}
	if err != nil {
		t.Discard(sb.ID)
		return "", fmt.Errorf("copy the working tree: %w", err)
	}
	return sb.ID, nil
}

func (t *Trial) runSetup(ctx context.Context, request api.CreateRequest, name string) error {
	id, err := t.createWithFiles(ctx, request, false)
	if err != nil {
		return err
	}
	defer t.Discard(id)
	t.Note("running the setup")
	exit, err := t.exec(ctx, id, api.ExecRequest{Cmd: "sh", Args: []string{"-c", t.Setup}, TimeoutMS: t.SetupTimeoutMS}, t.SetupOutput, t.SetupOutput)
	if err != nil {
		return err
	}
	if failure := failureOf(exit); failure != "" {
		return fmt.Errorf("the setup failed: %s", failure)
	}
	if err := t.writeManifest(ctx, id); err != nil {
		return err
	}
	_, _ = t.client.DeleteSnapshot(ctx, name) // there is seldom one
	_, err = t.client.CreateSnapshot(ctx, id, api.SnapshotRequest{Name: name})
	if api.ReasonOf(err) == api.ReasonConflict {
		if _, missing := t.client.Snapshot(ctx, name); missing == nil { // another run has just made the same
			return nil
		}
	}
	return err
}

func (t *Trial) forgetOld(ctx context.Context, prefix string) {
	all, _ := t.client.Snapshots(ctx, "") // the next setup tries again
	all = slices.DeleteFunc(all, func(s api.Snapshot) bool { return !strings.HasPrefix(s.Name, prefix) })
	for _, old := range all[min(len(all), keptSetups):] {
		_, _ = t.client.DeleteSnapshot(ctx, old.ID)
	}
}
