// Package keys derives a pipeline's keys from LETHE_SECRET. What they protect
// is stored, so the derivation and the formats here must never change.
package keys

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
)

// Ring holds the keys of one pipeline, a separate one for each purpose.
type Ring struct {
	secret   []byte
	pipeline string
	wrap     cipher.AEAD
}

// New derives the ring of a pipeline.
func New(secret, pipeline string) *Ring {
	r := &Ring{secret: []byte(secret), pipeline: pipeline}
	r.wrap = must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(r.Derive("wrap")))))
	return r
}

// must is for calls that fail only on a key of the wrong size.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Derive returns the 32-byte key for a purpose.
func (r *Ring) Derive(purpose string) []byte {
	return must(hkdf.Key(sha256.New, r.secret, []byte("lethe/"+r.pipeline), purpose, 32))
}

// Fingerprint identifies value without revealing it.
func (r *Ring) Fingerprint(value string) string {
	mac := hmac.New(sha256.New, r.Derive("fingerprint"))
	mac.Write([]byte(value))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// Seal encrypts plain for storage. The label says what it is, and Open must
// be given the same one.
func (r *Ring) Seal(label string, plain []byte) []byte {
	return r.wrap.Seal(nil, nil, plain, []byte(label))
}

// Open reverses Seal.
func (r *Ring) Open(label string, sealed []byte) ([]byte, error) {
	plain, err := r.wrap.Open(nil, nil, sealed, []byte(label))
	if err != nil {
		return nil, errors.New("a sealed " + label + " in the ledger does not open with LETHE_SECRET")
	}
	return plain, nil
}
