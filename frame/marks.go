package frame

import (
	"encoding/binary"
	"math/bits"
)

// Most bytes of a head mean nothing to the protocol, so they are passed over
// eight at a time. On lines this short, that beats a call to bytes.IndexByte
// for each thing that is looked for.
const wordSize = 8

// marks picks out the bytes of a word that may be NUL, LF, CR, a colon or a
// backslash. It never misses one, but may pick others too.
type marks uint64

// wordAt returns the word that starts at text[i], padded if the text ends first.
func wordAt(text []byte, i int) uint64 {
	if i+wordSize <= len(text) {
		return binary.LittleEndian.Uint64(text[i : i+wordSize])
	}
	word := ^uint64(0)
	for j := len(text) - 1; j >= i; j-- {
		word = word<<8 | uint64(text[j])
	}
	return word
}

// Taking n from a byte that is less than n borrows, which sets its top bit.
func marksOf(word uint64) marks {
	const each = 0x0101010101010101
	borrows := (word - each*('\r'+1)) | (word ^ each*':' - each) | (word ^ each*'\\' - each)
	return marks(borrows &^ word & (each * 0x80))
}

// first returns the offset of the first byte picked.
func (m marks) first() int { return bits.TrailingZeros64(uint64(m)) / 8 }

// rest returns the marks after the first.
func (m marks) rest() marks { return m & (m - 1) }
