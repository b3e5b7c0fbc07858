//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/mayfly-vm/mayfly/api"
	"github.com/mayfly-vm/mayfly/internal/fsutil"
	"github.com/mayfly-vm/mayfly/test/testbed"
)

func TestOnAFilesystemOfItsOwn(t *testing.T) {
	t.Parallel()
	for name, reflinks := range map[string]bool{"XFS with reflinks": true, "ext4": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			own := onOwnDisk(t, reflinks)
			own.forksShareWhatTheyCan(reflinks)
			if !sliced() {
				own.fillsDuringAPause()
			}
			if !sliced() || !reflinks {
				own.losesPower()
			}
		})
	}
}

type ownDisk struct {
	*witness
	disk *testbed.Filesystem
}

var ownDiskFlags = []string{"--pool-max", "0", "--min-free-disk-mib", "0"}

func onOwnDisk(t *testing.T, reflinks bool) ownDisk {
	disk, err := testbed.NewFilesystem(reflinks, 4<<10)
	check(t, err)
	t.Cleanup(func() { check(t, disk.Close()) })
	s, err := testbed.NewServerIn(disk.Dir, srv)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	check(t, s.Start(ownDiskFlags...))
	return ownDisk{newWitness(createOn(t, s, api.CreateRequest{})), disk}
}

func (o ownDisk) freeMiB() int64 {
	free, err := fsutil.FreeBytes(o.disk.Dir)
	check(o.t, err)
	return free >> 20
}

// leave fills the disk but for some MiB, and returns what empties it again.
func (o ownDisk) leave(mib int64) (undo func()) {
	file, err := os.CreateTemp(o.disk.Dir, "filler")
	check(o.t, err)
	defer file.Close()
	for at, step := int64(0), int64(256<<20); step >= 4096; {
		if (mib > 0 && o.freeMiB()<<20-step < mib<<20) || syscall.Fallocate(int(file.Fd()), 0, at, step) != nil {
			step /= 2
		} else {
			at += step
		}
	}
	return func() {
		check(o.t, errors.Join(os.Truncate(file.Name(), 0), os.Remove(file.Name())))
	}
}

func (o ownDisk) forksShareWhatTheyCan(reflinks bool) {
	t, s := o.t, o.server
	o.sh("dd if=/dev/zero of=/big bs=1M count=200 oflag=direct")
	before := o.freeMiB()
	children := o.forks(api.ForkRequest{Count: 2})
	if took := before - o.freeMiB(); (reflinks && took > 100) || (!reflinks && took < 400) {
		t.Errorf("two forks of 200 MiB took %d", took)
	}
	children[0].sh("echo changed | dd of=/big conv=notrunc,fsync")
	for _, w := range []*witness{children[1], o.witness} {
		equal(t, "the others' file", w.sh("dd if=/big bs=4k count=1 iflag=direct | tr -d '\\0'"), "")
		w.testify()
	}
	usage, err := s.Client.DiskUsage(t.Context())
	check(t, err)
	equal(t, "df", fmt.Sprint(usage.Reflinks, usage.TotalBytes > 600<<20), fmt.Sprint(reflinks, true))
	contains(t, "doctor", newCLI(t, "doctor").local(s).run().stdout, map[bool]string{true: "with reflinks", false: "no reflinks"}[reflinks])
	children[0].destroy()
	children[1].destroy()
	eventually(t, "the state to be collected", func() bool { return len(o.savedStates()) == 0 })

	if !reflinks {
		// Each copy fits, and together they do not.
		o.pause()
		_, err := s.Client.Verify(t.Context()) // which waits for the state to be finished
		check(t, err)
		undo := o.leave(500)
		_, err = s.Client.Fork(t.Context(), o.ID, api.ForkRequest{Count: 4})
		contains(t, "the refusal", refused(t, err, api.ReasonDiskFull).Message, "must be kept")
		undo()
		o.resume()
	}
}

func (o ownDisk) fillsDuringAPause() {
	t, s := o.t, o.server
	refusedForRoom := func(got answer) {
		t.Helper()
		equal(t, "the answer "+got.body, got.status, http.StatusInsufficientStorage)
		contains(t, "the answer", got.body, "disk_full", "free some space")
		equal(t, "status", o.isTrue(), api.StatusRunning)
	}
	eventually(t, "the state to be collected", func() bool { return len(o.savedStates()) == 0 })
	sum := o.sh("seq 999 >/dev/shm/data; fallocate -l 100M /dev/shm/data; dd if=/dev/zero of=/dev/shm/data bs=1M seek=1 count=99; cksum /dev/shm/data")

	// The pause itself takes the last of the room.
	undo := o.leave(50)
	for _, verb := range []string{"/pause", "/fork", "/snapshots"} {
		refusedForRoom(send(t, s, "POST", o.path(verb), ""))
		o.testify()
	}
	equal(t, "what is left of them", len(o.savedStates()), 0)
	undo()

	// Firecracker fails such a write, as docs/monitors.md says.
	if monitor(t) != "Firecracker" {
		o.waitsOutAFullDisk(refusedForRoom)
	}
	o.pause()
	o.resume()
	equal(t, "its memory", o.sh("cksum /dev/shm/data; rm /dev/shm/data"), sum)
}

// Something else takes every last block, while the guest has a write to make.
func (o ownDisk) waitsOutAFullDisk(refusedForRoom func(answer)) {
	t, s := o.t, o.server
	o.sh(`mkdir -p /etc/mayfly/pre-pause.d; cd $_; printf '#!/bin/sh\nrm $0; seq 99999 >/root/late; touch /began; sleep 2\n' >wait; chmod +x wait`)
	answered := make(chan answer)
	go func() { answered <- send(t, s, "POST", o.path("/pause"), "") }()
	eventually(t, "the pause", func() bool { return o.refresh().Status == api.StatusPausing })
	undo := o.leave(0)
	refusedForRoom(<-answered)
	refusedForRoom(send(t, s, "POST", o.path("/pause"), ""))
	undo()
	o.testify()
	equal(t, "its disk", o.sh("sync; echo 1 >/proc/sys/vm/drop_caches; tail -1 /root/late; touch /more; "+kernelErrors), "99999")
}

func (o ownDisk) losesPower() {
	t, s := o.t, o.server
	snap, then := o.snapshot(api.SnapshotRequest{}), *o.witness
	family := o.forks(api.ForkRequest{Count: 2})
	running, child := family[0], family[1]
	o.testify()
	child.testify()
	// One has its memory to itself, so that is merged in place, and the other shares it.
	o.pause()
	child.pause()
	check(t, errors.Join(o.disk.CutPower(), s.Halt(), o.disk.Remount()))
	check(t, errors.Join(os.WriteFile(filepath.Join(s.DataDir(), "boot"), []byte("the boot before"), 0o600), s.Start(ownDiskFlags...)))

	equal(t, "the running one", running.isTrue(), api.StatusFailed)
	contains(t, "its reason", running.logs().StatusReason, "host was restarted")
	for _, w := range []*witness{o.witness, child} {
		w.resume()
		w.hasTheTime()
		w.testify()
	}
	then.as(createOn(t, s, api.CreateRequest{SnapshotID: snap.ID}).Sandbox).testify()
}
