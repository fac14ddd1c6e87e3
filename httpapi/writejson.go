package httpapi

import (
	"errors"

	"mergeq/input/fields"
	"mergeq/input/spelling"
	"mergeq/service/fault"
	"mergeq/service/intake"
	"mergeq/table"
)

// writeJSON first offers the body to the intake as it stands, so that plain JSON is read only once.
// If a write is refused, it may hold a value as people write it, such as "1,200", so the body is normalized
// and offered again. With a decimal comma it is normalized at once, since that changes the meaning of "1.234".
func (a *API) writeJSON(c *call, request writeRequest) (intake.Receipt, error) {
	if err := request.body.chargeUnlessSmall(intake.RecordMemory(request.stream, len(request.body.data))); err != nil {
		return intake.Receipt{}, err
	}
	if request.spelling != (spelling.Options{}) {
		if _, err := spelledFields(request); err != nil {
			return intake.Receipt{}, fault.New(fault.InvalidParameter, "date_order and decimal cannot be used here, since %w", err)
		}
	}
	// Where invalid writes are queued, no refusal would show that the body needs the options.
	normalizeFirst := request.spelling.Decimal == spelling.Comma ||
		(request.stream.OnInvalid == table.Reject && request.spelling != spelling.Options{})
	if !normalizeFirst {
		receipt, err := a.Service.Intake.Write(c.ctx, request.stream, request.withJSON(request.body.data))
		if _, invalid := errors.AsType[*table.WriteError](err); !invalid {
			return receipt, err
		}
	}
	return a.writeNormalizedJSON(c, request)
}

// spelledFields returns the fields whose spellings can be converted in JSON, or why there are none.
func spelledFields(request writeRequest) (*table.Definition, error) {
	if request.stream.Envelope != "" {
		return nil, errors.New("the writes come in an envelope")
	}
	set := fields.OfRouter(request.stream.Router)
	return set.Definition, set.CheckSpelling(request.spelling)
}

// writeNormalizedJSON converts people's spellings of values to plain JSON, and passes that to the intake.
func (a *API) writeNormalizedJSON(c *call, request writeRequest) (intake.Receipt, error) {
	// The zero Charset is UTF-8, unless a byte order mark names another.
	text, err := c.toUTF8(request.body.data, spelling.Charset{}, spelling.Growth*len(request.body.data))
	if err != nil {
		return intake.Receipt{}, err
	}
	defer text.release()
	normalized := text.data
	var misspelt error
	definition, err := spelledFields(request)
	canConvert := err == nil // If not, the intake gets the text as it is.
	if canConvert {
		convert := spelling.JSON
		if request.stream.OnInvalid == table.Reject {
			convert = spelling.JSONKeepingBad
		}
		normalized, misspelt = convert(text.data, definition, request.spelling)
		if misspelt != nil && normalized == nil {
			return intake.Receipt{}, locateInJSON(request.stream.Router, text.data, misspelt)
		}
	}
	receipt, err := a.Service.Intake.Write(c.ctx, request.stream, request.withJSON(normalized))
	if invalid, ok := errors.AsType[*table.WriteError](err); ok && misspelt != nil {
		err = explainSpelling(text.data, invalid, definition, request.spelling)
	}
	if err != nil {
		return intake.Receipt{}, locateInJSON(request.stream.Router, text.data, err)
	}
	return receipt, nil
}

// explainSpelling returns why a refused write could not be normalized, which names the cure, or else the refusal itself.
func explainSpelling(text []byte, invalid *table.WriteError, definition *table.Definition, options spelling.Options) error {
	index := 0
	for write, malformed := range table.Objects(text) {
		if malformed != nil {
			break
		}
		if index < invalid.Index {
			index++
			continue
		}
		_, err := spelling.JSON(write, definition, options)
		if misspelt, ok := errors.AsType[*table.WriteError](err); ok {
			misspelt.Index = index
			return misspelt
		}
		break
	}
	return invalid
}
