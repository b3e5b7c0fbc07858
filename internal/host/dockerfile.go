//go:build linux

package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/mayfly-vm/mayfly/internal/dockerfile"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/image/builder"
	"github.com/mayfly-vm/mayfly/internal/vmm"
)

// StepError is how Build fails if the Dockerfile does.
type StepError = builder.StepError

// Build makes a root image of a Dockerfile.
func (h *Host) Build(ctx context.Context, spec BuildSpec, log func(string)) (Image, error) {
	plan, err := dockerfile.Parse(spec.Dockerfile, spec.Options)
	if err != nil {
		return Image{}, err
	}
	job := builder.Job{Plan: plan, Options: spec.Options, NoCache: spec.NoCache, Bases: map[string]builder.Base{}}
	var (
		files  []string
		placed = map[string]builder.Base{}
		offset int64
	)
	for _, use := range plan.Images {
		name := spec.Images[use.Image]
		if _, ok := placed[name]; !ok {
			defer h.holdImage(name)()
			base, path, err := h.openBase(ctx, name, log)
			if err != nil {
				return Image{}, err
			}
			top := base.Layers[len(base.Layers)-1]
			base.Offset, offset = offset, offset+top.Offset+top.Bytes
			placed[name], files = base, append(files, path)
		}
		job.Bases[use.Image] = placed[name]
	}
	cache := h.layersPath(spec.Owner)
	crowded := !spec.NoCache && fsutil.Allocated(cache) > int64(h.Building.DiskMiB)<<20/8
	built, err := h.runJob(ctx, spec, job, files, log)
	step, failed := errors.AsType[*StepError](err)
	if (errors.Is(err, builder.ErrCache) || (failed && step.DiskFull && crowded)) && os.Remove(cache) == nil {
		log("the layer cache is damaged or leaves too little room, so it starts afresh")
		built, err = h.runJob(ctx, spec, job, files, log)
	}
	return built, err
}

func (h *Host) openBase(ctx context.Context, name string, log func(string)) (base builder.Base, path string, _ error) {
	root, err := h.root(ctx, name, log)
	if err != nil {
		return base, "", err
	}
	config, err := root.Config()
	layers, layersErr := root.Layers()
	return builder.Base{Digest: root.Digest, Config: config.Text, Layers: layers}, root.Path(), cmp.Or(err, layersErr)
}

func (h *Host) runJob(ctx context.Context, spec BuildSpec, job builder.Job, bases []string, log func(string)) (Image, error) {
	if spec.Context != "" {
		file, err := h.openUpload(spec.Owner, spec.Context)
		if err != nil {
			return Image{}, err
		}
		defer file.Close()
		job.Context = file
	}
	w, err := h.openWorkshop(ctx, &spec.Policy, log, func(v *vm, tools *image.Tools) ([]vmm.Drive, error) {
		drives := []vmm.Drive{{Path: v.path(layersFile), Rate: h.DiskRate}}
		if err := h.copyLayers(ctx, v.path(layersFile), spec, tools); err != nil || len(bases) == 0 {
			return drives, err
		}
		return append(drives, vmm.Drive{Path: v.path(basesFile), ReadOnly: true}), h.concatenate(v.path(basesFile), bases)
	})
	if err != nil {
		return Image{}, err
	}
	defer w.close()
	built, err := w.Build(ctx, job)
	if step, failed := errors.AsType[*StepError](err); failed {
		if !step.DiskFull { // so that the next try begins at that step
			w.keepLayers(ctx, spec.Owner)
		}
		return Image{}, fmt.Errorf("%w%s", err, denials(w.vm.traffic()))
	}
	if err == nil {
		_, err = image.ParseConfig(built.Config)
	}
	name := image.BuiltPrefix + digest([]string{spec.Owner, built.ID})
	defer h.holdImage(name)()
	size, whole, isNew := int64(0), false, !h.hasImage(name)
	if err == nil && isNew {
		size, whole, err = w.Export(ctx, job)
	}
	if err != nil {
		return Image{}, w.explain(ctx, err)
	}
	if w.keepLayers(ctx, spec.Owner); isNew && whole {
		err = w.keep(ctx, name, size, built.Config)
	} else if isNew {
		err = w.keepAbove(ctx, spec.Images[job.Plan.Base], name, size, built.Config)
	}
	if err != nil {
		return Image{}, err
	}
	return h.Image(ctx, name, log)
}

// keepAbove is keep for layers that follow those of another image.
func (w *workshop) keepAbove(ctx context.Context, base, name string, size int64, config []byte) error {
	w.vm.Kill()
	root, err := w.host.root(ctx, base, w.Log)
	output, stacked := w.vm.path(outputFile), w.vm.path(stackedFile)
	if err := cmp.Or(err, os.Truncate(output, size)); err != nil {
		return err
	}
	if err := w.host.concatenate(stacked, []string{root.Path(), output}); err != nil {
		return hostError(err)
	}
	return hostError(w.host.images.Add(ctx, name, stacked, config))
}

// denials is a line that names some of what the egress rules stopped, if they stopped anything.
func denials(traffic Traffic) string {
	const most = 5
	var names []string
	for _, contact := range traffic.Log {
		if !contact.Allowed && len(names) < most && !slices.Contains(names, contact.Host) {
			names = append(names, contact.Host)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return "\nthe build's egress rules denied " + strings.Join(names, ", ")
}

// concatenate makes one drive of several images.
func (h *Host) concatenate(path string, files []string) error {
	if len(files) == 1 {
		return os.Link(files[0], path)
	}
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	defer out.Close()
	for _, name := range files {
		done, err := h.takeRoom(name, 0)
		if err != nil {
			return err
		}
		in, err := os.Open(name)
		if err == nil {
			_, err = io.Copy(out, in) // a reflink, where there are those
			_ = in.Close()
		}
		if done(); err != nil {
			return err
		}
	}
	return out.Chmod(0o644)
}
