//go:build linux

package fleet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/cluster/node"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/internal/host"
	"github.com/mayfly-vm/mayfly/internal/image"
	"github.com/mayfly-vm/mayfly/internal/store"
)

// Images lists the built-in root images.
func (f *Fleet) Images() []api.RootfsEntry { return image.Catalog() }

// lines passes on a host's log, which comes a line to a frame.
type lines func(string)

func (log lines) Write(frame []byte) (int, error) {
	log(string(bytes.TrimSuffix(frame, []byte("\n"))))
	return len(frame), nil
}

func logTo(log func(string)) protocol.Streams { return protocol.Streams{Out: lines(log)} }

// Image describes a root image.
func (f *Fleet) Image(ctx context.Context, name string, log func(string)) (host.Image, error) {
	describe := func(p peer) (host.Image, error) { return stream(ctx, f, p, node.Image, name, logTo(log)) }
	if image.IsUsers(name) {
		return withCopy(ctx, f, name, describe)
	}
	return onBest(ctx, f, store.Demand{Quiet: f.quiet(), Ready: name}, func(c *store.Choice) (host.Image, error) { return describe(peerOf(&c.Host)) })
}

// layersOf names an owner's layer cache among the copies, so that its builds keep to the host that has that.
func layersOf(owner string) string { return "layers of " + owner }

// onBuilder has an image made on the host that has its upload, or else on the best for its owner.
func (f *Fleet) onBuilder(ctx context.Context, owner, upload string, produce func(*store.Choice) (host.Image, error)) (host.Image, error) {
	noted := func(c *store.Choice) (host.Image, error) {
		made, err := produce(c)
		if err == nil {
			err = errors.Join(f.store.Remade(ctx, made.Name), f.store.AddCopies(ctx, c.ID, made.Name, layersOf(owner)))
		}
		return made, err
	}
	if upload == "" {
		return onBest(ctx, f, f.builderFor(owner), noted)
	}
	h, err := f.uploadHost(ctx, owner, upload)
	if err != nil {
		return host.Image{}, err
	}
	return noted(&store.Choice{Host: *h})
}

func (f *Fleet) builderFor(owner string) store.Demand {
	return store.Demand{Quiet: f.quiet(), Ready: owner, Copy: layersOf(owner)}
}

// Pull makes a root image of a container image.
func (f *Fleet) Pull(ctx context.Context, spec host.PullSpec, log func(string)) (host.Image, error) {
	return f.onBuilder(ctx, spec.Owner, spec.Archive, func(c *store.Choice) (host.Image, error) {
		return stream(ctx, f, peerOf(&c.Host), node.Pull, spec, logTo(log))
	})
}

// stepFailure is a host.StepError that has crossed the wire.
type stepFailure struct {
	error
	step *host.StepError
}

func (s stepFailure) Unwrap() error { return s.step }

// Build makes a root image of a Dockerfile.
func (f *Fleet) Build(ctx context.Context, spec host.BuildSpec, log func(string)) (host.Image, error) {
	return f.onBuilder(ctx, spec.Owner, spec.Context, func(c *store.Choice) (host.Image, error) {
		for base := range maps.Values(spec.Images) {
			if !image.IsUsers(base) {
				continue
			}
			holders, err := f.store.Holders(ctx, base)
			target := store.Choice{Host: c.Host}
			for _, h := range holders {
				target.HasCopy = target.HasCopy || h.ID == c.ID
			}
			if err := errors.Join(err, f.supply(ctx, &target, base, patient)); err != nil {
				return host.Image{}, err
			}
		}
		built, err := stream(ctx, f, peerOf(&c.Host), node.Build, spec, logTo(log))
		if built.FailedLine != nil {
			failure := stepFailure{err, new(host.StepError)}
			failure.step.Line, err = *built.FailedLine, failure
		}
		return built.Image, err
	})
}

// Receive keeps an upload on the host that will use it.
func (f *Fleet) Receive(ctx context.Context, owner string, content io.Reader) (api.Blob, error) {
	chosen, err := onBest(ctx, f, f.builderFor(owner), func(c *store.Choice) (*store.Choice, error) { return c, nil })
	if err != nil {
		return api.Blob{}, err
	}
	blob, err := stream(ctx, f, peerOf(&chosen.Host), node.Receive, owner, protocol.Streams{In: content})
	if err == nil {
		err = f.store.AddUpload(ctx, owner, chosen.ID, blob)
	}
	return blob, err
}

func (f *Fleet) uploadHost(ctx context.Context, owner, id string) (*store.Host, error) {
	h, err := f.store.UploadHost(ctx, owner, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, host.NoUpload(id)
	} else if err == nil && h.Lost {
		return nil, api.Errorf(api.ReasonNotFound, "the upload %.100q was lost with its host, %s; upload it again", id, h.ID)
	}
	return h, err
}

// UploadedBytes returns the size of an owner's uploads that are being kept.
func (f *Fleet) UploadedBytes(ctx context.Context, owner string) (int64, error) {
	return f.store.UploadedBytes(ctx, owner)
}

// CheckUpload refuses one that an owner does not have.
func (f *Fleet) CheckUpload(ctx context.Context, owner, id string) error {
	h, err := f.uploadHost(ctx, owner, id)
	if err != nil {
		return err
	}
	return repeatable(errorOf(call(ctx, f, peerOf(h), node.CheckUpload, node.Blob{Owner: owner, ID: id})))
}

// DropUpload deletes an upload, if it exists. On a host that does not answer, it expires.
func (f *Fleet) DropUpload(ctx context.Context, owner, id string) error {
	h, err := f.uploadHost(ctx, owner, id)
	if api.ReasonOf(err) == api.ReasonNotFound {
		return nil
	} else if err != nil {
		return err
	}
	_, _ = call(ctx, f, peerOf(h), node.DropUpload, node.Blob{Owner: owner, ID: id})
	return f.store.DropUpload(ctx, id)
}
