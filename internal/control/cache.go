//go:build linux

package control

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/host"
)

// trimEvery is how soon an image goes after the last sandbox or snapshot that needed it.
const trimEvery = 30 * time.Second

// cache is what control knows of images' use, beyond its records.
type cache struct {
	wake chan struct{}
	// trimming is held from the reading of the records to the end of what is done about them.
	trimming sync.Mutex

	mu   sync.Mutex
	pins map[string]int
}

// pin keeps an image that has just been used from eviction, until release.
func (c *Control) pin(image string) (release func()) {
	change := func(by int) {
		c.cache.mu.Lock()
		defer c.cache.mu.Unlock()
		if c.cache.pins[image] += by; c.cache.pins[image] == 0 {
			delete(c.cache.pins, image)
		}
	}
	change(1)
	return func() { change(-1) }
}

func (c *Control) pokeCache() {
	select {
	case c.cache.wake <- struct{}{}:
	default:
	}
}

func (c *Control) tendCache() {
	for {
		wait := trimEvery
		again, err := c.trim(c.ctx)
		if err != nil && c.ctx.Err() == nil {
			c.log.Error("cannot trim the image cache", "error", err)
		} else if again {
			wait = host.UseGrace
		}
		select {
		case <-time.After(wait):
		case <-c.cache.wake:
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *Control) trim(ctx context.Context) (again bool, _ error) {
	c.cache.trimming.Lock()
	defer c.cache.trimming.Unlock()
	wanted := host.Wanted{AsOf: time.Now(), Images: map[string]bool{}, Templates: map[string]bool{}, Uploads: map[string]bool{}}
	// Pins come first, since one is released only after its record is written.
	c.cache.mu.Lock()
	for image := range c.cache.pins {
		wanted.Images[image] = true
	}
	c.cache.mu.Unlock()
	templates, templatesErr := c.store.Templates(ctx, "")
	images, imagesErr := c.store.Images(ctx, "")
	if err := cmp.Or(templatesErr, imagesErr); err != nil {
		return false, err
	}
	want := func(image string, pinned bool) { wanted.Images[image] = wanted.Images[image] || pinned }
	for _, image := range images {
		want(image.Image, false)
	}
	for _, t := range templates {
		if wanted.Templates[t.ID] = t.Status != api.TemplateFailed; t.Image != "" {
			want(t.Image, !t.Evictable)
		}
		wanted.Uploads[t.Context] = wanted.Uploads[t.Context] || !t.Status.Ended()
	}
	deleted, again, err := c.machine.Trim(ctx, wanted)
	for _, image := range deleted {
		c.log.Info("deleted an image", "image", image)
		err = errors.Join(err, c.store.ForgetEvicted(ctx, image, wanted.AsOf))
	}
	return again, err
}
