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

// A Definition is sent as it was written, for the server to judge.
type Definition struct {
	Name string
	Text []byte
}

// ReadDefinitions reads a YAML or JSON file of tables.
func ReadDefinitions(path string) ([]Definition, error) {
	listed, err := readListed(path)
	if err != nil {
		return nil, err
	}
	if len(listed) == 0 {
		return nil, errors.New("the file holds no definition")
	}
	definitions := make([]Definition, len(listed))
	for i, value := range listed {
		d := &definitions[i]
		fields, _ := value.(map[string]any)
		if d.Name, _ = fields["name"].(string); d.Name == "" {
			return nil, fmt.Errorf(`definition %d needs a "name"`, i+1)
		}
		if d.Text, err = json.Marshal(fields); err != nil {
			return nil, err
		}
	}
	return definitions, nil
}

// readListed takes each document of a file for one definition, or for a list of them under "tables".
func readListed(path string) (listed []any, err error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	// The parser counts a comment's line twice if that ends in CRLF, and then points at the wrong line.
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	for decoder := yaml.NewDecoder(bytes.NewReader(blankEmptyDocuments(text))); ; {
		var document map[string]any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return listed, nil
		} else if err != nil {
			return nil, pointAtColon(err)
		}
		if tables, ok := document["tables"].([]any); ok {
			listed = append(listed, tables...)
		} else if document != nil {
			listed = append(listed, document)
		}
	}
}

// emptyDocument matches a "---", any comments and blank lines, and the "---" of the next document.
var emptyDocument = regexp.MustCompile(`(?m)^---([ \t]+(#.*)?)?\n([ \t]*(#.*)?\n)*---`)

// blankEmptyDocuments overwrites the "---" of each empty document, such as one that is commented out,
// because the parser would take it for the end of the file. Every line keeps its number.
func blankEmptyDocuments(text []byte) []byte {
	for rest := text; ; {
		match := emptyDocument.FindIndex(rest)
		if match == nil {
			return text
		}
		copy(rest[match[0]:], "#  ")
		rest = rest[match[1]-len("---"):]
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
