// Package secret encrypts values for the database, with a key that is kept out of it.
package secret

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"fmt"

	"github.com/mayfly-vm/mayfly/internal/fsutil"
)

const keySize = 32

// Box seals and opens values with AES-256-GCM.
type Box struct {
	key  []byte
	aead cipher.AEAD
}

// NewKey returns a random one.
func NewKey() []byte {
	key := make([]byte, keySize)
	_, _ = rand.Read(key) // it never fails
	return key
}

// Load reads the key at path, which it creates the first time.
func Load(path string) (*Box, error) {
	key, err := fsutil.ReadOrCreate(path, NewKey)
	if err != nil {
		return nil, err
	}
	if len(key) != keySize {
		return nil, fmt.Errorf("%s has %d bytes, not %d; restore it from a backup", path, len(key), keySize)
	}
	return boxOf(key), nil
}

func boxOf(key []byte) *Box {
	block, _ := aes.NewCipher(key)                 // its size is right
	aead, _ := cipher.NewGCMWithRandomNonce(block) // and so is the block's
	return &Box{key, aead}
}

// FromText returns the box of a long random text, such as a token, for one purpose.
func FromText(text, purpose string) *Box { return boxOf((&Box{key: []byte(text)}).Derive(purpose)) }

// Derive returns a key for one purpose, which tells nothing of the box's own or of any other.
func (b *Box) Derive(purpose string) []byte {
	key, _ := hkdf.Key(sha256.New, b.key, nil, purpose, keySize) // that is not too long
	return key
}

// Seal encrypts value for the record with the given id.
func (b *Box) Seal(id string, value []byte) []byte { return b.aead.Seal(nil, nil, value, []byte(id)) }

// Open decrypts what was sealed for id. It fails on anything else.
func (b *Box) Open(id string, sealed []byte) ([]byte, error) {
	return b.aead.Open(nil, nil, sealed, []byte(id))
}
