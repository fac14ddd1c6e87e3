package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/token"
)

// A Definition is one table or stream of a file. It is not checked here: that is left to the server.
type Definition struct {
	Kind Kind
	Name string
	// Text is the definition as JSON, with all the fields that the file gives.
	Text []byte
}

// A Kind is what a definition declares.
type Kind string

// The kinds.
const (
	StreamKind Kind = "stream"
	TableKind  Kind = "table"
)

// ReadDefinitions reads a YAML or JSON file, for the "declare" commands and for the server's --tables. A document
// lists definitions under "streams" and "tables", or else is one definition of the kind that lone gives.
// One with a name that lists the names of tables is a stream, whatever lone is.
// The streams come first in the result, because a table needs its stream to exist.
func ReadDefinitions(path string, lone Kind) ([]Definition, error) {
	text, err := readTextFile(path)
	if err != nil {
		return nil, err
	}
	documents, err := parseDocuments(separateJSON(text))
	if err != nil {
		return nil, err
	}
	entries := map[Kind][]any{}
	for _, document := range documents {
		streams, listsStreams := document["streams"].([]any)
		tables, listsTables := document["tables"].([]any)
		// A stream as the server shows it has a name, and lists the names of its tables.
		_, named := document["name"]
		isOneStream := named && (lone == StreamKind || (listsTables && !listsStreams && areNames(tables)))
		if document["streams"] != nil && !listsStreams {
			return nil, errors.New(`"streams" must be a list of definitions`)
		}
		switch {
		case isOneStream:
			entries[StreamKind] = append(entries[StreamKind], document)
		case listsStreams || listsTables:
			entries[StreamKind] = append(entries[StreamKind], streams...)
			entries[TableKind] = append(entries[TableKind], tables...)
		default:
			entries[lone] = append(entries[lone], document)
		}
	}

	var definitions []Definition
	for _, kind := range []Kind{StreamKind, TableKind} {
		for _, entry := range entries[kind] {
			fields, _ := entry.(map[string]any) // An entry of any other type has no name.
			name, _ := fields["name"].(string)
			if name == "" {
				return nil, fmt.Errorf(`definition %d needs a "name"`, len(definitions)+1)
			}
			asJSON, err := json.Marshal(fields)
			if err != nil {
				return nil, err
			}
			definitions = append(definitions, Definition{Kind: kind, Name: name, Text: asJSON})
		}
	}
	if len(definitions) == 0 {
		return nil, errors.New("the file holds no definition")
	}
	return definitions, nil
}

func areNames(entries []any) bool {
	return !slices.ContainsFunc(entries, func(entry any) bool {
		_, isName := entry.(string)
		return !isName
	})
}

// separateJSON returns a series of JSON values, such as several answers saved in one file, as YAML documents.
// It returns any other text as it is.
func separateJSON(text []byte) []byte {
	var values [][]byte
	decoder := jsontext.NewDecoder(bytes.NewReader(text))
	for {
		value, err := decoder.ReadValue()
		if errors.Is(err, io.EOF) && len(values) > 1 {
			return bytes.Join(values, []byte("\n---\n"))
		}
		if err != nil {
			return text
		}
		values = append(values, value.Clone())
	}
}

// parseDocuments returns the YAML documents of a file that are not empty.
func parseDocuments(text []byte) ([]map[string]any, error) {
	// The parser counts a comment's line twice if that ends in CRLF, and then points at the wrong line.
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	commentOutEmptyDocuments(text)

	var documents []map[string]any
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document map[string]any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, pointAtColon(err)
		}
		if document != nil {
			documents = append(documents, document)
		}
	}
}

// emptyDocument matches a "---", any comments and blank lines, and the "---" of the next document.
var emptyDocument = regexp.MustCompile(`(?m)^---([ \t]+(#.*)?)?\n([ \t]*(#.*)?\n)*---`)

// commentOutEmptyDocuments overwrites the "---" of each empty document, such as one whose lines are all
// comments, because the parser would take it for the end of the file. Every line keeps its number.
func commentOutEmptyDocuments(text []byte) {
	for {
		match := emptyDocument.FindIndex(text)
		if match == nil {
			return
		}
		copy(text[match[0]:], "#  ")
		text = text[match[1]-len("---"):] // The next document may be empty too.
	}
}

// pointAtColon moves the error of a key that is indented too far onto that key's line. The parser
// reads such a key as the rest of the value above it, and points at the start of that value.
func pointAtColon(err error) error {
	syntax, ok := errors.AsType[*yaml.SyntaxError](err)
	if !ok || syntax.Token == nil {
		return err
	}
	next := syntax.Token.Next
	if next != nil && next.Type == token.MappingValueType && next.Position.Line > syntax.Token.Position.Line {
		syntax.Token = next
	}
	return err
}
