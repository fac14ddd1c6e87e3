package httpapi

import (
	"bytes"
	"cmp"
	"errors"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"mergeq/service/fault"
)

const (
	// maxSettings is the size of the largest body that is not writes.
	maxSettings = 1 << 20
	// settingsGrowth is the memory that decoding such a body can take, in multiples of its size.
	settingsGrowth = 48
)

// readSettings decodes a small JSON body, which may be empty. A field that does not fit gets the code.
// If the body is good but the handler has read a bad parameter, it returns that error.
func (c *call) readSettings(into any, code fault.Code) error {
	body, err := c.receive(maxSettings)
	if errors.Is(err, errTooLarge) {
		return fault.New(fault.TooLarge, "the body is larger than %d MiB", maxSettings>>20)
	}
	if err != nil {
		return err
	}
	defer body.release()

	text := bytes.TrimSpace(bytes.TrimPrefix(body.data, []byte("\ufeff")))
	if len(text) == 0 {
		return c.query.err
	}
	if err := body.chargeUnlessSmall(settingsGrowth * len(text)); err != nil {
		return err
	}
	if err := decodeSettings(text, into, code); err != nil {
		return err
	}
	return c.query.err
}

// readNoSettings is readSettings for a route that takes only parameters. It refuses a field in the body,
// because to ignore a "dry_run" or "through" that was sent there would do more than was asked.
func (c *call) readNoSettings() error {
	return c.readSettings(&struct{}{}, fault.InvalidParameter)
}

// decodeSettings decodes JSON strictly. A field that is unknown or does not fit gets the code.
func decodeSettings(text []byte, into any, code fault.Code) error {
	err := json.Unmarshal(text, into, json.RejectUnknownMembers(true))
	if _, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fault.New(fault.Malformed, "the body is not valid JSON: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	if unfit, ok := errors.AsType[*json.SemanticError](err); ok {
		return fault.New(code, "%s", describeUnfitField(unfit))
	}
	return err
}

// describeUnfitField says what is wrong with a field, without the names of Go types.
func describeUnfitField(unfit *json.SemanticError) string {
	path := strings.TrimPrefix(string(unfit.JSONPointer), "/")
	field := strconv.Quote(cmp.Or(path, "the body"))
	switch {
	case errors.Is(unfit, json.ErrUnknownName):
		return "there is no field " + field
	case unfit.Err != nil:
		return field + ": " + unfit.Err.Error()
	default:
		return field + " cannot be a JSON " + kindName(unfit.JSONKind)
	}
}

func kindName(kind jsontext.Kind) string {
	switch kind {
	case '"':
		return "string"
	case '0':
		return "number"
	case '{':
		return "object"
	case '[':
		return "array"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	default:
		return ""
	}
}
