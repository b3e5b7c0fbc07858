//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"time"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/client"
	"github.com/mayfly-vm/mayfly/internal/guest/protocol"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

const (
	fileBytes, largeFileBytes = 64 << 20, 1 << 30
	fileRounds                = 5
	filePath                  = "/root/file"
)

type transferResult struct {
	up, down, largeUp, largeDown pair
	// The server's peaks of anonymous memory, during the small transfers and the large.
	smallMiB, largeMiB float64
}

// mover is one way to move a file in and out.
type mover struct {
	upload   func(io.Reader) error
	download func(io.Writer) error
}

// roundTrip times a file of random bytes on its way in and out, and checks what came back.
func (m mover) roundTrip(size int64, up, down *series) error {
	sent, received := crc32.NewIEEE(), crc32.NewIEEE()
	content := io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), sent)
	if err := errors.Join(up.add(func() error { return m.upload(content) }), down.add(func() error { return m.download(received) })); err != nil {
		return err
	}
	if sent.Sum32() != received.Sum32() {
		return fmt.Errorf("a file of %d bytes came back changed", size)
	}
	return nil
}

func throughServer(ctx context.Context, c *client.Client, id string) mover {
	return mover{
		upload: func(r io.Reader) error {
			_, err := c.Upload(ctx, id, filePath, r, client.CreateOptions{})
			return err
		},
		download: func(w io.Writer) error {
			file, err := c.Download(ctx, id, filePath)
			if err != nil {
				return err
			}
			_, err = io.Copy(w, file)
			return errors.Join(err, file.Close())
		},
	}
}

func throughAgent(ctx context.Context, agent *protocol.Client) mover {
	call := func(op protocol.Op, streams protocol.Streams) error {
		_, err := agent.Call(ctx, protocol.Request{Op: op, File: &protocol.File{Path: filePath}}, streams)
		return err
	}
	return mover{
		upload:   func(r io.Reader) error { return call(protocol.OpUpload, protocol.Streams{In: r}) },
		download: func(w io.Writer) error { return call(protocol.OpDownload, protocol.Streams{Out: w}) },
	}
}

// peakDuring returns the most anonymous memory that a process had while f ran.
func peakDuring(pid int, f func() error) (mib float64, _ error) {
	done := make(chan error, 1)
	go func() { done <- f() }()
	for len(done) == 0 {
		mib = max(mib, anonymousMiB(pid))
		time.Sleep(100 * time.Millisecond)
	}
	return mib, <-done
}

func (r *results) measureFiles(ctx context.Context, s *testbed.Server) error {
	t := &r.transfer
	return besideFloor(ctx, s, func(bare *bareQEMU) error {
		// Each file goes into a new guest.
		both := func(size int64, up, down *pair, peak *float64) error {
			sb, err := s.Client.Create(ctx, api.CreateRequest{})
			if err != nil {
				return err
			}
			mib, err := peakDuring(s.PID(), func() error { return throughServer(ctx, s.Client, sb.ID).roundTrip(size, &up.ours, &down.ours) })
			*peak = max(*peak, mib)
			return errors.Join(err, s.Empty(""), bare.with(bare.base, func(v *bareVM) error {
				if err := v.restore(ctx); err != nil {
					return err
				}
				return throughAgent(ctx, v.agent).roundTrip(size, &up.floor, &down.floor)
			}))
		}
		for range min(*rounds, fileRounds) {
			if err := both(fileBytes, &t.up, &t.down, &t.smallMiB); err != nil {
				return err
			}
		}
		return both(largeFileBytes, &t.largeUp, &t.largeDown, &t.largeMiB)
	})
}
