// Package chars cuts a stream's bytes between characters, whether or not they are valid UTF-8.
package chars

import "unicode/utf8"

// Whole drops from the end of text the start of a character that more bytes could complete.
func Whole(text []byte) []byte {
	for i := len(text) - 1; i >= 0 && i > len(text)-utf8.UTFMax; i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRune(text[i:]) {
			return text[:i]
		}
	}
	return text
}
