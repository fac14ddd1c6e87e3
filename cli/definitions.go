package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json"
	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/token"
)

// A Definition is one table of a file. It is not checked here: that is left to the server.
type Definition struct {
	Name string
	// Text is the definition as JSON, with all the fields that the file gives.
	Text []byte
}

// ReadDefinitions reads a YAML or JSON file of tables, for "tables declare" and for the server's --tables.
func ReadDefinitions(path string) ([]Definition, error) {
	text, err := readTextFile(path)
	if err != nil {
		return nil, err
	}
	entries, err := parseEntries(text)
	if err != nil {
		return nil, err
	}
	if len(entries) == 0 {
		return nil, errors.New("the file holds no definition")
	}

	definitions := make([]Definition, len(entries))
	for i, entry := range entries {
		fields, _ := entry.(map[string]any) // An entry of any other type has no name.
		name, _ := fields["name"].(string)
		if name == "" {
			return nil, fmt.Errorf(`definition %d needs a "name"`, i+1)
		}
		asJSON, err := json.Marshal(fields)
		if err != nil {
			return nil, err
		}
		definitions[i] = Definition{Name: name, Text: asJSON}
	}
	return definitions, nil
}

// parseEntries returns a value for each definition. A YAML document is one definition, or has a list of them under "tables".
func parseEntries(text []byte) ([]any, error) {
	// The parser counts a comment's line twice if that ends in CRLF, and then points at the wrong line.
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	commentOutEmptyDocuments(text)

	var entries []any
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document map[string]any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return entries, nil
		}
		if err != nil {
			return nil, pointAtColon(err)
		}
		if tables, ok := document["tables"].([]any); ok {
			entries = append(entries, tables...)
		} else if document != nil {
			entries = append(entries, document)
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
