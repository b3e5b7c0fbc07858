//go:build linux

package bucket

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// An envelope is the magic, a byte for the format, the key's fingerprint, a nonce,
// and a zstd frame under AES-256-GCM. Its label, which is the name of its object,
// picks the key and is the associated data, so no envelope can stand in for another.
const (
	magic           = "MFLY"
	format          = 1
	fingerprintSize = 8
	headerSize      = len(magic) + 1 + fingerprintSize
)

// The options are constant, so neither can fail.
var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(chunkBlocks*blockSize), zstd.WithEncoderConcurrency(min(8, runtime.GOMAXPROCS(0))))
		return e
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxObject), zstd.WithDecoderConcurrency(min(8, runtime.GOMAXPROCS(0))))
		return d
	})
)

type keys struct{ master, header []byte }

func newKeys(key []byte) (keys, error) {
	if len(key) != 32 {
		return keys{}, fmt.Errorf("a bucket's key has 32 bytes, not %d", len(key))
	}
	master, err := hkdf.Extract(sha256.New, key, []byte("mayfly bucket"))
	if err != nil {
		return keys{}, err
	}
	fingerprint, err := hkdf.Expand(sha256.New, master, "fingerprint", fingerprintSize)
	return keys{master, slices.Concat([]byte(magic), []byte{format}, fingerprint)}, err
}

// Each object has its own key, so random nonces never come near their limit.
func (k keys) aead(label string) (cipher.AEAD, error) {
	key, err := hkdf.Expand(sha256.New, k.master, "object "+label, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (k keys) seal(label string, plain []byte) ([]byte, error) {
	aead, err := k.aead(label)
	if err != nil {
		return nil, err
	}
	out := append(make([]byte, 0, len(plain)+1024), k.header...)
	out = slices.Grow(compressor().EncodeAll(plain, out), aead.Overhead())
	return aead.Seal(out[:headerSize], nil, out[headerSize:], []byte(label)), nil
}

// open overwrites the envelope.
func (k keys) open(label string, envelope []byte) ([]byte, error) {
	if err := k.checkHeader(envelope); err != nil {
		return nil, err
	}
	aead, err := k.aead(label)
	if err != nil {
		return nil, err
	}
	sealed := envelope[headerSize:]
	plain, err := aead.Open(sealed[:0], nil, sealed, []byte(label))
	if err == nil {
		plain, err = decompressor().DecodeAll(plain, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return plain, nil
}

func (k keys) checkHeader(envelope []byte) error {
	switch {
	case bytes.HasPrefix(envelope, k.header):
		return nil
	case len(envelope) < headerSize || !bytes.HasPrefix(envelope, []byte(magic)) || envelope[len(magic)] == 0:
		return fmt.Errorf("%w: it has no header", ErrCorrupt)
	case envelope[len(magic)] > format:
		return ErrNewerFormat
	}
	return ErrForeign
}
