//go:build linux

package host

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/image"
)

// MounterDir is where a guest gets the FUSE client, with its first disk.
const MounterDir = "/.mayfly"

const (
	// mounterWait is how long Mount waits for the FUSE client's build.
	mounterWait = 15 * time.Second
	// answerTime is the part of api.MaxMountTime that an endpoint has to answer.
	answerTime       = 20 * time.Second
	mountsAtOnce     = 4
	maxMounterOutput = 4 << 10
	rootUser         = "0:0"
)

// s3fsOptions let every user in, show others' changes within seconds, and bound the wait for a dead endpoint.
// Without nocopyapi, a directory's chmod is a copy of its object, which SeaweedFS refuses.
const s3fsOptions = "allow_other,umask=0000,compat_dir,nocopyapi,sigv4,ipresolve=IPv4,stat_cache_expire=5,max_stat_cache_size=10000," +
	"connect_timeout=10,readwrite_timeout=30,retries=4"

//go:embed mounts.sh
var mountScript string

// MountSpec is a bucket at a path. Its fields must have been checked: the endpoint
// and the region have no comma, and the keys are one line each.
type MountSpec struct {
	// ID is a word that changes whenever any of the rest does.
	ID            string
	Path, SubPath string
	Config        api.DiskConfig
	Credentials   api.DiskCredentials
}

// PrepareMounts returns once Mount has no build to wait for. The build goes on if the caller leaves.
func (h *Host) PrepareMounts(ctx context.Context, _ Ref) error {
	_, err := h.mounter(ctx)
	return err
}

func (h *Host) mounter(ctx context.Context) (image.Asset, error) {
	asset, err := outlasting(ctx, h, func() (image.Asset, error) { return h.images.Mounter(h.ctx, func(string) {}) })
	return asset, hostError(err)
}

// Mounts returns the IDs of the mounts that work in a sandbox, by its guest's account.
func (h *Host) Mounts(ctx context.Context, ref Ref) ([]string, error) {
	said, err := h.runMounter(ctx, ref, api.MaxMountTime, "", "status")
	if errors.Is(err, errNoMounter) {
		err = nil
	}
	return strings.Fields(said), err
}

// Mount makes those of the mounts that a sandbox lacks, each in place of what was at its path. It
// returns why each one failed, or "". If the FUSE client is slow to build, the error has api.ReasonPreparing.
func (h *Host) Mount(ctx context.Context, ref Ref, specs []MountSpec) (failures []string, _ error) {
	failures = make([]string, len(specs))
	present, err := h.Mounts(ctx, ref)
	lacks := func(spec MountSpec) bool { return !slices.Contains(present, spec.ID) }
	if err != nil || !slices.ContainsFunc(specs, lacks) {
		return failures, err
	}
	if !slices.Contains(present, image.MounterName()) {
		if err := h.sendMounter(ctx, ref); err != nil {
			return failures, err
		}
	}
	if _, err := h.runMounter(ctx, ref, api.MaxMountTime, "", "prepare", image.MounterName(), protocol.ResolvConf); err != nil {
		return failures, fmt.Errorf("set up the FUSE client: %w", err)
	}
	var mounts errgroup.Group
	mounts.SetLimit(mountsAtOnce)
	for i, spec := range specs {
		if lacks(spec) {
			mounts.Go(func() error {
				if err := h.mount(ctx, ref, spec); err != nil {
					failures[i] = spec.describe(err)
				}
				return nil
			})
		}
	}
	return failures, mounts.Wait()
}

func (h *Host) sendMounter(ctx context.Context, ref Ref) error {
	patience, cancel := context.WithTimeoutCause(ctx, mounterWait, api.Errorf(api.ReasonPreparing, FirstUse+"building the FUSE client"))
	defer cancel()
	asset, err := h.mounter(patience)
	if err != nil {
		return err
	}
	archive, err := os.Open(filepath.Join(asset.Dir, image.MounterArchive))
	if err != nil {
		return err
	}
	defer archive.Close()
	request := protocol.Request{Op: protocol.OpUnpack, File: &protocol.File{Path: MounterDir, User: rootUser}, Upkeep: true}
	if _, err := h.Call(ctx, ref, request, protocol.Streams{In: archive, Budget: api.MaxMountTime}); err != nil {
		return fmt.Errorf("copy the FUSE client into the sandbox: %w", err)
	}
	return nil
}

func (h *Host) mount(ctx context.Context, ref Ref, spec MountSpec) error {
	bucket, options := spec.Config.Bucket, s3fsOptions+",url="+spec.Config.Endpoint+",endpoint="+spec.Config.Region
	if spec.SubPath != "" {
		bucket += ":/" + spec.SubPath
	}
	if spec.Config.UsePathStyle {
		options += ",use_path_request_style"
	}
	keys := spec.Credentials.AccessKey + "\n" + spec.Credentials.SecretKey + "\n"
	_, err := h.runMounter(ctx, ref, api.MaxMountTime, keys, "attach", digest(spec.Path), spec.Path, spec.ID, fmt.Sprint(answerTime.Seconds()), bucket, options)
	return err
}

// describe masks the keys, which an endpoint may quote.
func (s MountSpec) describe(err error) string {
	return s.Credentials.Mask(err.Error())
}

// Unmount uploads what has been written to open files under path, and then ends the mount
// there, if there is one. If an upload fails, the mount stays.
func (h *Host) Unmount(ctx context.Context, ref Ref, path string) error {
	_, err := h.runMounter(ctx, ref, api.MaxDetachTime, "", "detach", digest(path), path)
	if errors.Is(err, errNoMounter) {
		return nil
	}
	return err
}

var errNoMounter = api.Errorf(api.ReasonConflict, "%s/busybox cannot be run", MounterDir)

// runMounter runs a verb of mountScript, with none of the sandbox's variables, and returns what that prints.
func (h *Host) runMounter(ctx context.Context, ref Ref, limit time.Duration, stdin string, args ...string) (string, error) {
	const busybox = MounterDir + "/busybox"
	var out, complaint bytes.Buffer
	exec := &protocol.Exec{
		Argv: append([]string{busybox, "env", "-i", busybox, "sh", "-c", mountScript, "mounter", MounterDir}, args...),
		User: rootUser, Cwd: "/", TimeoutMS: limit.Milliseconds(), HasStdin: true, MaxOutput: maxMounterOutput,
	}
	reply, err := h.Call(ctx, ref, protocol.Request{Op: protocol.OpExec, Exec: exec, Upkeep: true}, protocol.Streams{
		In: strings.NewReader(stdin), Out: &out, Stderr: &complaint, MaxOut: maxMounterOutput, Budget: limit + quiesceSlack,
	})
	switch exit := reply.Exit; {
	case err != nil:
		return "", err
	case exit == nil:
		return "", api.Errorf(api.ReasonGuestUnreachable, "sandbox %s did not say how a command ended", ref.ID)
	case exit.Errno != "":
		return "", errNoMounter
	case exit.TimedOut:
		return "", api.Errorf(api.ReasonConflict, "it took over %v", limit)
	case exit.ExitCode != 0:
		said := cmp.Or(strings.Join(strings.Fields(complaint.String()+" "+exit.Error), " "), "it ended with "+cmp.Or(exit.Signal, fmt.Sprint("status ", exit.ExitCode)))
		return "", api.Errorf(api.ReasonConflict, "%s", said)
	}
	return out.String(), nil
}
