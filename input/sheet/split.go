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

// MaxRow is the size of the largest row, in bytes.
const MaxRow = 1 << 20

// maxCells is the most cells in a row, which is the width of a spreadsheet.
const maxCells = 16384

var (
	errRowSize = spelling.Refuse(
		"the row is longer than %d MiB: look for a quote that is never closed, or send it as JSON", MaxRow>>20)
	errUnclosedQuote = spelling.Refuse(`a quote is never closed: write a quote inside a cell as ""`)
	errNotUTF8       = spelling.Refuse(`the text is not UTF-8: save the file as "CSV UTF-8", ` +
		`or name its encoding, as with charset=windows-1252 in Content-Type`)
)

// isEOF reports whether the input ended cleanly. An error that wraps io.EOF is a failure to read it.
func isEOF(err error) bool {
	return err == io.EOF //nolint:errorlint // Only a bare EOF is a clean end.
}

// A lineReader reads lines that end in LF, CR or CRLF.
type lineReader struct {
	scanner *bufio.Scanner
	// number is that of the line which was read last, from 1.
	number int
	// searched counts the bytes of the next line that are known not to end it, so that a long line is searched only once.
	searched int
}

func newLineReader(r io.Reader) *lineReader {
	lines := &lineReader{scanner: bufio.NewScanner(r)}
	lines.scanner.Buffer(nil, MaxRow)
	lines.scanner.Split(lines.splitLine)
	return lines
}

// splitLine is a bufio.SplitFunc. It leaves the line break in the line, since a quoted cell must keep it.
func (l *lineReader) splitLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if len(data) == 0 {
		return 0, nil, nil
	}
	end := len(data)
	if i := bytes.IndexAny(data[l.searched:], "\r\n"); i >= 0 {
		end = l.searched + i
	}
	rest := data[end:]
	// A CR at the end of the data may be the first half of a CRLF.
	if !atEOF && (len(rest) == 0 || string(rest) == "\r") {
		l.searched = end
		return 0, nil, nil
	}
	if bytes.HasPrefix(rest, []byte("\r\n")) {
		end += 2
	} else if len(rest) > 0 {
		end++
	}
	l.searched = 0
	return end, data[:end], nil
}

// next returns a line with its line break, or io.EOF.
func (l *lineReader) next() (string, error) {
	l.number++
	scanned := l.scanner.Scan()
	line := l.scanner.Text()
	err := l.scanner.Err()
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		return "", errRowSize
	case err != nil && !strings.HasSuffix(line, "\n") && !strings.HasSuffix(line, "\r"):
		return "", err // The error cut the line short, and what there is of it must not pass for a row.
	case !scanned:
		return "", io.EOF
	case !utf8.ValidString(line):
		return "", errNotUTF8
	default:
		return line, nil
	}
}

// A cell is one field of a row, without its padding and its quotes.
type cell struct {
	text   string
	quoted bool
}

// A rowSplitter cuts rows into cells.
type rowSplitter struct {
	separator rune
	// lines supplies the rest of a quoted cell that has a line break in it. If it is nil, a row has only one line.
	lines *lineReader

	// rest is the part of the current line that has not been split yet, and row is the row's lines so far.
	rest  string
	row   []byte
	cells []cell
}

// split returns the cells of the row that begins with a line. The next call reuses the slice.
func (s *rowSplitter) split(line string) ([]cell, error) {
	s.rest = line
	s.row = append(s.row[:0], line...)
	s.cells = s.cells[:0]
	for {
		more, err := s.readCell()
		if err != nil {
			return nil, err
		}
		if !more {
			return s.cells, nil
		}
	}
}

// readCell adds the next cell to s.cells, and reports whether a separator follows it.
func (s *rowSplitter) readCell() (more bool, err error) {
	var c cell
	s.rest = strings.TrimLeftFunc(s.rest, func(r rune) bool { return r != s.separator && unicode.IsSpace(r) })
	s.rest, c.quoted = strings.CutPrefix(s.rest, `"`)
	if c.quoted {
		c.text, err = s.readQuoted()
		if err != nil {
			return false, err
		}
	}
	if len(s.cells) == maxCells {
		return false, spelling.Refuse("the row has more than %d cells", maxCells)
	}

	unquoted, rest, more := strings.Cut(s.rest, string(s.separator))
	s.rest = rest
	unquoted = strings.TrimSpace(unquoted)
	if !c.quoted {
		c.text = unquoted
	} else if unquoted != "" {
		return false, spelling.Refuse(`%.40q follows a closing quote: write a quote inside a cell as ""`, unquoted)
	}
	s.cells = append(s.cells, c)
	return more, nil
}

// readQuoted returns the text up to the closing quote, and moves past that.
func (s *rowSplitter) readQuoted() (string, error) {
	var text strings.Builder
	for {
		before, after, foundQuote := strings.Cut(s.rest, `"`)
		text.WriteString(before)
		switch {
		case !foundQuote:
			if err := s.continueOnNextLine(); err != nil {
				return "", err
			}
		case strings.HasPrefix(after, `"`): // A doubled quote stands for one.
			text.WriteByte('"')
			s.rest = after[1:]
		default:
			s.rest = after
			return text.String(), nil
		}
	}
}

func (s *rowSplitter) continueOnNextLine() error {
	if s.lines == nil {
		return errUnclosedQuote
	}
	line, err := s.lines.next()
	if isEOF(err) {
		return errUnclosedQuote
	}
	if err != nil {
		return err
	}
	s.rest = line
	s.row = append(s.row, line...)
	if len(s.row) > MaxRow {
		return errRowSize
	}
	return nil
}
