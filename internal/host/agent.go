//go:build linux

package host

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
)

// agentProgram is mayfly-guest, which only a boot needs. It is held open, and not in memory,
// so a daemon keeps its own through an upgrade.
type agentProgram struct {
	file   *os.File
	digest string
}

func openAgent(path string) (a agentProgram, err error) {
	if a.file, err = os.Open(path); err != nil {
		return a, err
	}
	if a.digest, err = a.copyTo(io.Discard); err != nil {
		return a, errors.Join(err, a.file.Close())
	}
	return a, nil
}

func (a agentProgram) copyTo(w io.Writer) (digest string, _ error) {
	sum := sha256.New()
	_, err := io.Copy(io.MultiWriter(sum, w), io.NewSectionReader(a.file, 0, math.MaxInt64))
	return fmt.Sprintf("sha256:%x", sum.Sum(nil)), err
}

func (a agentProgram) read() ([]byte, error) {
	var program bytes.Buffer
	digest, err := a.copyTo(&program)
	if err == nil && digest != a.digest {
		err = fmt.Errorf("%s has been overwritten since the daemon started; restart the daemon", a.file.Name())
	}
	return program.Bytes(), err
}
