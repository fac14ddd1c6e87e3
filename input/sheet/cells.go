package sheet

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"mergeq/input/spelling"
)

// Rows are split here and not by encoding/csv, which does not tell padding from quoted spaces,
// takes no bare CR as a line's end, drops those in cells, and puts no bound on a row.

// MaxRow is the size of the largest row.
const MaxRow = 1 << 20

// maxCells is the width of a spreadsheet.
const maxCells = 16384

var (
	errRowSize  = spelling.Refuse("the row is longer than %d MiB: look for a quote that is never closed, or send it as JSON", MaxRow>>20)
	errUnclosed = spelling.Refuse(`a quote is never closed: write a quote inside a cell as ""`)
	errEncoding = spelling.Refuse(`the text is not UTF-8: save the file as "CSV UTF-8", or name its encoding, as with charset=windows-1252 in Content-Type`)
)

// A cell has lost its padding and its quotes.
type cell struct {
	text   string
	quoted bool
}

// A scanner reads lines, whatever ends them.
type scanner struct {
	lines *bufio.Scanner
	// line counts the lines read, and searched the bytes of the next that do not end it.
	line, searched int
}

func newScanner(r io.Reader) *scanner {
	s := &scanner{lines: bufio.NewScanner(r)}
	s.lines.Buffer(nil, MaxRow)
	s.lines.Split(s.split)
	return s
}

func (s *scanner) split(data []byte, atEOF bool) (int, []byte, error) {
	end := len(data)
	if i := bytes.IndexAny(data[s.searched:], "\r\n"); i >= 0 {
		end = s.searched + i
	}
	switch rest := data[end:]; {
	case len(data) == 0, !atEOF && (len(rest) == 0 || string(rest) == "\r"):
		s.searched = end
		return 0, nil, nil
	case bytes.HasPrefix(rest, []byte("\r\n")):
		end += 2
	case len(rest) > 0:
		end++
	}
	s.searched = 0
	return end, data[:end], nil
}

// next returns a line with its end, or io.EOF.
func (s *scanner) next() (string, error) {
	more := s.lines.Scan()
	line, err := s.lines.Text(), s.lines.Err()
	s.line++
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		return "", errRowSize
	case err != nil && !strings.HasSuffix(line, "\n") && !strings.HasSuffix(line, "\r"):
		return "", err // What there is of the line must not pass for all of it.
	case !more:
		return "", io.EOF
	case !utf8.ValidString(line):
		return "", errEncoding
	}
	return line, nil
}

// A splitter cuts a row into cells.
type splitter struct {
	separator rune
	// more gives the following line to a quoted cell that goes on.
	more func() (string, error)

	rest  string
	size  int
	cells []cell
}

// split returns the cells of the row that begins with a line. They last until the next call.
func (s *splitter) split(line string) ([]cell, error) {
	s.rest, s.size, s.cells = line, len(line), s.cells[:0]
	for goesOn := true; goesOn; {
		var c cell
		var err error
		s.rest = strings.TrimLeftFunc(s.rest, func(r rune) bool { return r != s.separator && unicode.IsSpace(r) })
		if s.rest, c.quoted = strings.CutPrefix(s.rest, `"`); c.quoted {
			if c.text, err = s.quoted(); err != nil {
				return nil, err
			}
		}
		var bare string
		bare, s.rest, goesOn = strings.Cut(s.rest, string(s.separator))
		switch bare = strings.TrimSpace(bare); {
		case len(s.cells) == maxCells:
			return nil, spelling.Refuse("the row has more than %d cells", maxCells)
		case !c.quoted:
			c.text = bare
		case bare != "":
			return nil, spelling.Refuse(`%.40q follows a closing quote: write a quote inside a cell as ""`, bare)
		}
		s.cells = append(s.cells, c)
	}
	return s.cells, nil
}

// quoted reads up to the closing quote.
func (s *splitter) quoted() (string, error) {
	var text strings.Builder
	for {
		part, rest, closed := strings.Cut(s.rest, `"`)
		text.WriteString(part)
		var doubled bool
		switch s.rest, doubled = strings.CutPrefix(rest, `"`); {
		case doubled:
			text.WriteByte('"')
		case closed:
			return text.String(), nil
		default:
			if err := s.goOn(); err != nil {
				return "", err
			}
		}
	}
}

func (s *splitter) goOn() (err error) {
	s.rest, err = s.more()
	switch s.size += len(s.rest); {
	case err == io.EOF: //nolint:errorlint // Only a bare EOF is a clean end.
		return errUnclosed
	case s.size > MaxRow:
		return errRowSize
	}
	return err
}
