package spelling

import (
	"bytes"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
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
		return Refuse("%.40q is not a known charset: name one such as utf-8, windows-1252 or shift_jis", name)
	}
	if named == unicode.UTF8 {
		named = nil // Its decoder would replace the bytes that should be refused.
	}
	c.encoding = named
	return nil
}

// CharsetOf returns the encoding of a whole text that came with a label, as in Content-Type.
//
// HTTP libraries put ISO-8859-1 or US-ASCII on whatever they send, and programs pass on names such
// as utf8mb4 or binary. Such a label says little, so it does not count against text that is Unicode.
func CharsetOf(text []byte, label string) (Charset, error) {
	var labelled Charset
	err := labelled.UnmarshalText([]byte(label))
	saysLittle := err != nil || labelled.encoding == charmap.Windows1252 // ISO-8859-1 and US-ASCII are names for it.
	if saysLittle && isUnicode(text) {
		return Charset{}, nil
	}
	if err != nil {
		return Charset{}, err
	}
	return labelled, nil
}

// isUnicode reports whether text has a byte-order mark, or is valid UTF-8.
func isUnicode(text []byte) bool {
	_, markSize := findByteOrderMark(text)
	return markSize > 0 || utf8.Valid(text)
}

// byteOrderMarks are the beginnings that settle a text's charset, whatever it is said to be.
var byteOrderMarks = []struct {
	mark    string
	charset Charset
}{
	{"\xef\xbb\xbf", Charset{}},
	{"\xff\xfe", Charset{unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)}},
	{"\xfe\xff", Charset{unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)}},
}

// findByteOrderMark returns the charset that a byte-order mark names, and the mark's size. That is 0 if there is none.
func findByteOrderMark(text []byte) (Charset, int) {
	for _, m := range byteOrderMarks {
		if bytes.HasPrefix(text, []byte(m.mark)) {
			return m.charset, len(m.mark)
		}
	}
	return Charset{}, 0
}

// HasForeignMark reports whether text begins with the byte-order mark of a charset other than UTF-8.
func HasForeignMark(text []byte) bool {
	charset, _ := findByteOrderMark(text)
	return !charset.IsUTF8()
}

// IsUTF8 reports whether text in the charset needs no decoding.
func (c Charset) IsUTF8() bool { return c.encoding == nil }

// Text returns a reader that decodes r to UTF-8. A byte-order mark overrules the charset. At bytes that are
// no character in the charset, the reader fails with an error from Refuse, after all the text before them.
func (c Charset) Text(r io.Reader) io.Reader {
	return transform.NewReader(r, &bomDecoder{named: c})
}

// Text is Charset.Text for input with no named charset. That is UTF-8, unless a byte-order mark says UTF-16.
func Text(r io.Reader) io.Reader { return Charset{}.Text(r) }

// A bomDecoder decodes by the text's byte-order mark, or else by the named charset. It stands in
// for unicode.BOMOverride, which would replace invalid UTF-16 where it should be refused.
type bomDecoder struct {
	named Charset
	// chosen is nil until the beginning of the text has been seen.
	chosen transform.Transformer
}

func (d *bomDecoder) Reset() { d.chosen = nil }

func (d *bomDecoder) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	if d.chosen != nil {
		return d.chosen.Transform(dst, src, atEOF)
	}
	const longestMark = 3
	if len(src) < longestMark && !atEOF {
		return 0, 0, transform.ErrShortSrc
	}
	charset, markSize := findByteOrderMark(src)
	if markSize == 0 {
		charset = d.named
	}
	d.chosen = charset.newDecoder()
	nDst, nSrc, err = d.chosen.Transform(dst, src[markSize:], atEOF)
	return nDst, markSize + nSrc, err
}

func (c Charset) newDecoder() transform.Transformer {
	if c.IsUTF8() {
		return transform.Nop // The readers of CSV and JSON check it.
	}
	name, _ := htmlindex.Name(c.encoding)                    // Every Charset is in that index.
	encoded, _ := c.encoding.NewEncoder().Bytes(replacement) // This fails for most charsets, and leaves it empty.
	return &strictDecoder{Transformer: c.encoding.NewDecoder(), name: name, encodedReplacement: encoded}
}

// replacement is U+FFFD, which decoders put in place of bytes that they cannot read.
var replacement = []byte("\ufffd")

// A strictDecoder fails at bytes that its Transformer cannot read. The decoders of x/text never report those,
// so it finds them by counting: the output then has more replacement characters than the input.
type strictDecoder struct {
	transform.Transformer
	name string
	// encodedReplacement is U+FFFD in the charset itself. It is empty unless the charset has one, as UTF-16 and GB18030 do.
	encodedReplacement []byte
}

func (d *strictDecoder) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = d.Transformer.Transform(dst, src, atEOF)
	inInput := 0
	if len(d.encodedReplacement) > 0 {
		inInput = bytes.Count(src[:nSrc], d.encodedReplacement)
	}
	inOutput := bytes.Count(dst[:nDst], replacement)
	if inOutput <= inInput {
		return nDst, nSrc, err
	}
	valid := bytes.Index(dst[:nDst], replacement)
	return valid, nSrc, Refuse("the text has bytes that are no character in %s: name the encoding that it was saved in", d.name)
}
