package builder

import (
	"archive/tar"
	"errors"
	"io"

	"github.com/mayfly-vm/mayfly/api"
)

// mkfs.erofs 1.8 overlooks a full disk and an archive that ends early, and then spins or writes
// a damaged image. So each layer's headers are read on its way to the VM, to rule both out.

// allowance is the room for one image's layers on the builder's disk.
type allowance struct {
	diskBytes int64
	// earlier is what the layers before the current one take.
	earlier int64
}

// pass copies a layer, and fails before the first file that would not fit.
func (a *allowance) pass(w io.Writer, layer io.Reader) error {
	const block, record = 4096, 512
	// The layer is on the disk twice while it is converted. The rest is the filesystem's own.
	room := (a.diskBytes/5*4 - a.earlier) / 2
	tooLarge := api.Errorf(api.ReasonTooLarge, "it is too large to unpack in %d MiB, which is the server's --build-disk-mib", a.diskBytes>>20)
	source := &io.LimitedReader{R: layer, N: room + 1}
	var taken int64
	for members := tar.NewReader(io.TeeReader(source, w)); ; {
		header, err := members.Next()
		if err == nil {
			taken += record + (min(max(header.Size, 0), a.diskBytes)+block-1)/block*block
		} else if errors.Is(err, io.EOF) {
			_, err = io.Copy(w, source) // the padding, which its digest covers
		}
		switch {
		case taken > room || source.N == 0:
			return tooLarge
		case err != nil && api.ReasonOf(err) == "":
			return api.Errorf(api.ReasonInvalid, "a layer is not a whole tar archive: %.200s", err.Error())
		case err != nil:
			return err
		case header == nil:
			a.earlier += max(taken, room-source.N)
			_, err = w.Write(make([]byte, 3*record)) // some tools leave out the end
			return err
		}
	}
}
