package table

import (
	"errors"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// byteOrderMark is ignored at the start of a text.
const byteOrderMark = "\ufeff"

// A sequence finds the writes in JSON objects, arrays of them, or any series of the two.
// Its errors are io.EOF and a Malformed *WriteError.
type sequence struct {
	// namesColumns is set if a write's members are columns, so that a syntax error in one can name it.
	namesColumns bool

	// validated is set for text that AppendLine made. Then lines holds what is left of it. Any other text is read by json.
	validated bool
	lines     string
	json      scanner
	// index counts the writes before the current one.
	index int
}

func (s *sequence) start(text []byte, validated bool) {
	s.index = -1
	s.validated = validated
	s.lines = view(text)
	if !validated {
		// A repeated name is the fault of one write, and not of the whole text, so the decoders look for those.
		s.json.start(strings.TrimPrefix(view(text), byteOrderMark), allowDuplicates)
	}
}

// more reports whether another write begins.
func (s *sequence) more() bool {
	if s.validated {
		return s.lines != ""
	}
	kind, err := s.advance()
	return err == nil && kind != 0
}

// next returns the next write undecoded, or whatever stands where one should.
func (s *sequence) next() (string, error) {
	s.index++
	if s.validated {
		return s.nextLine()
	}
	kind, err := s.advance()
	if err != nil {
		return "", err
	}
	raw, err := s.json.value()
	if err == nil {
		return raw, nil
	}
	if errors.Is(err, io.EOF) {
		return "", io.EOF
	}
	fault := s.malformed(err)
	if s.namesColumns && kind == '{' {
		fault.Column = s.memberAt(err)
	}
	return "", fault
}

// Objects yields each of a text's own objects, or whatever stands where one should, as a text that a decoder can read alone.
// It opens no envelope, and leaves invalid Unicode for that decoder to find, so that it can go on to the next object.
// At any other syntax error it yields a Malformed fault, and ends. Each text lasts until the next.
func Objects(text []byte) iter.Seq2[[]byte, *WriteError] {
	return func(yield func([]byte, *WriteError) bool) {
		s := sequence{index: -1}
		s.json.start(strings.TrimPrefix(view(text), byteOrderMark), allowDuplicates, jsontext.AllowInvalidUTF8(true))
		var object []byte
		for {
			raw, err := s.next()
			if fault, ok := errors.AsType[*WriteError](err); ok {
				yield(nil, fault)
			}
			if err != nil {
				return
			}
			object = appendAlone(object[:0], raw)
			if !yield(object, nil) {
				return
			}
		}
	}
}

// appendAlone appends a write, or whatever stands where one should, so that a sequence reads it as one.
func appendAlone(out []byte, text string) []byte {
	if text[0] == '[' {
		// An array among the writes is invalid. On its own it would be read as a list of them.
		text = "[" + text + "]"
	}
	return append(out, text...)
}

// AppendLine appends a write, or whatever stands where one should, as a line that a decoder may take as Validated.
func AppendLine(lines []byte, text string) []byte {
	return append(appendAlone(lines, OneLine(text)), '\n')
}

var errNotLine = errors.New("the line is not a write")

// nextLine undoes AppendLine.
func (s *sequence) nextLine() (string, error) {
	if s.lines == "" {
		return "", io.EOF
	}
	var line string
	line, s.lines, _ = strings.Cut(s.lines, "\n")
	if strings.HasPrefix(line, "[") {
		line = strings.TrimSuffix(line[1:], "]")
	}
	// Only a forged record fails this check. Given a line that passes, the decoders never read past its end.
	if line == "" || (line[0] == '{' && line[len(line)-1] != '}') {
		return "", s.malformed(errNotLine)
	}
	return line, nil
}

// advance moves to the next write, into or out of an array of them, and returns its kind.
// The kind is 0 at the end of the text, and where that is malformed.
func (s *sequence) advance() (jsontext.Kind, error) {
	for {
		kind := s.json.PeekKind()
		opensArray := kind == '[' && s.json.StackDepth() == 0
		if !opensArray && kind != ']' {
			return kind, nil
		}
		if _, err := s.json.ReadToken(); err != nil {
			return kind, s.malformed(err)
		}
	}
}

// malformed returns the fault of text that is not JSON.
func (s *sequence) malformed(err error) *WriteError {
	return &WriteError{
		Index:     s.index,
		Reason:    "not valid JSON: " + syntaxReason(err),
		Cause:     "not valid JSON",
		Malformed: true,
	}
}

// memberAt returns the name of the write's member in which a syntax error lies, or "".
func (s *sequence) memberAt(err error) string {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return ""
	}
	// In an array of writes, the pointer starts with the write's index.
	steps := slices.Collect(syntax.JSONPointer.Tokens())
	if depth := s.json.StackDepth(); depth < len(steps) {
		return steps[depth]
	}
	return ""
}

// skip calls next so many times, or until it fails.
func skip(writes int, next func() (string, error)) error {
	for range writes {
		if _, err := next(); err != nil {
			return err
		}
	}
	return nil
}
