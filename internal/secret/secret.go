// Package secret encrypts values for the database, with a key that is kept out of it.
package secret

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"fmt"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

const keySize = 32

// Box seals and opens values with AES-256-GCM.
type Box struct{ aead cipher.AEAD }

// Load reads the key at path, which it creates the first time.
func Load(path string) (*Box, error) {
	key, err := fsutil.ReadOrCreate(path, func() []byte {
		key := make([]byte, keySize)
		_, _ = rand.Read(key) // it never fails
		return key
	})
	if err != nil {
		return nil, err
	}
	if len(key) != keySize {
		return nil, fmt.Errorf("%s has %d bytes, not %d; restore it from a backup", path, len(key), keySize)
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &Box{aead}, err
}

// Seal encrypts value for the record with the given id.
func (b *Box) Seal(id string, value []byte) []byte { return b.aead.Seal(nil, nil, value, []byte(id)) }

// Open decrypts what was sealed for id. It fails on anything else.
func (b *Box) Open(id string, sealed []byte) ([]byte, error) {
	return b.aead.Open(nil, nil, sealed, []byte(id))
}
