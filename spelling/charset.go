package spelling

import (
	"fmt"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Charset is the encoding that an input is said to have. The zero Charset is UTF-8.
type Charset struct{ encoding encoding.Encoding }

// UnmarshalText reads a name as browsers do, such as windows-1252, latin1 or shift_jis.
func (c *Charset) UnmarshalText(name []byte) error {
	named, err := htmlindex.Get(string(name))
	if err != nil || named == encoding.Replacement {
		return fmt.Errorf("%.40q is not a known charset: name one such as utf-8, windows-1252 or shift_jis", name)
	}
	if named == unicode.UTF8 {
		named = nil // Its decoder would replace the bytes that should be refused.
	}
	c.encoding = named
	return nil
}

// IsUTF8 reports whether text in the charset needs no decoding.
func (c Charset) IsUTF8() bool { return c.encoding == nil }

// Text returns bytes as UTF-8. A byte-order mark overrules the charset.
func (c Charset) Text(r io.Reader) io.Reader {
	if c.IsUTF8() {
		return Text(r)
	}
	return transform.NewReader(r, unicode.BOMOverride(c.encoding.NewDecoder()))
}

// Text returns bytes as UTF-8. They are that already, unless a byte-order mark says UTF-16.
func Text(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }
