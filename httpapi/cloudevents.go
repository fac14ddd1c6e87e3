package httpapi

import (
	"bytes"
	"encoding/base64"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"mergeq/input/jsonseq"
	"mergeq/service/catalog"
	"mergeq/service/fault"
)

// A CloudEvent in binary mode has its attributes in ce-* headers, and only its data in the body.
// This file makes of it the JSON object that structured mode would have sent, so that one definition takes both.

const (
	// maxOpaqueData bounds data that is not JSON, which is copied to be quoted.
	maxOpaqueData = 1 << 20
	// quotedGrowth is how many times its size text can take as a JSON string.
	quotedGrowth = len(`\u0000`)
)

// isBinaryCloudEvent reports whether a request is such an event, for a stream that reads events.
//
// A plain table refuses fields that are not its columns, so one without the column specversion can take no event in
// either mode. There the body is the write, whatever headers a broker has added. The same goes for a body
// that is a whole event already.
func isBinaryCloudEvent(r *http.Request, stream *catalog.Stream, body []byte) bool {
	if r.Header["Ce-Specversion"] == nil && r.Header["Ce-Id"] == nil {
		return false
	}
	if strings.HasPrefix(mediaType(r), "application/cloudevents") {
		return false // Structured mode may repeat its attributes as headers.
	}
	if t := stream.Own(); t != nil && !t.Mapped() {
		return t.Lookup("specversion") != nil && !gjson.GetBytes(body, "specversion").Exists()
	}
	return true
}

// structuredEvent returns a new body, for the caller to release, with the event whose data was sent as the request's body.
func (c *call) structuredEvent(sent *body) (*body, error) {
	attributes, err := eventAttributes(c.r.Header)
	if err != nil {
		return nil, err
	}
	head, err := json.Marshal(attributes, json.Deterministic(true))
	if err != nil {
		return nil, fault.New(fault.Malformed, "a CloudEvent's headers must be UTF-8, once their percent-encoding is undone")
	}
	var converted io.Reader = bytes.NewReader(head)
	if len(sent.data) > 0 {
		member, value, err := eventData(mediaType(c.r), sent)
		if err != nil {
			return nil, err
		}
		head = append(bytes.TrimSuffix(head, []byte("}")), `,"`+member+`":`...)
		converted = io.MultiReader(bytes.NewReader(head), bytes.NewReader(value), strings.NewReader("}"))
	}

	event := c.newBody()
	if err := event.fillConverted(converted, 0); err != nil {
		event.release()
		return nil, err
	}
	return event, nil
}

// eventAttributes returns an event's attributes by name. All are strings, since headers have no types.
func eventAttributes(header http.Header) (map[string]string, error) {
	attributes := map[string]string{}
	for key, values := range header {
		name, isAttribute := strings.CutPrefix(strings.ToLower(key), "ce-")
		switch {
		case !isAttribute:
			continue
		case len(values) > 1:
			return nil, fault.New(fault.Malformed, "the header ce-%.80s is given twice", name)
		case name == "data" || name == "data_base64":
			return nil, fault.New(fault.Malformed, "a CloudEvent's data is the body, and not the header ce-%s", name)
		}
		attributes[name] = decodeAttribute(values[0])
	}
	for _, name := range []string{"specversion", "id", "source", "type"} {
		if attributes[name] == "" {
			return nil, fault.New(fault.Malformed, "a CloudEvent in binary mode needs the header ce-%s", name)
		}
	}
	if contentType := header.Get("Content-Type"); contentType != "" {
		attributes["datacontenttype"] = contentType
	}
	return attributes, nil
}

var (
	quotedString   = regexp.MustCompile(`^"((?:[^"\\]|\\.)*)"$`)
	quotedPair     = regexp.MustCompile(`\\(.)`)
	percentEscapes = regexp.MustCompile(`(%[0-9A-Fa-f]{2})+`)
)

// decodeAttribute undoes HTTP's quoting and then one round of percent-encoding, as the HTTP binding of CloudEvents says.
// A percent sign that begins no escape stays, since older SDKs encode nothing.
func decodeAttribute(value string) string {
	if quoted := quotedString.FindStringSubmatch(value); quoted != nil {
		value = quotedPair.ReplaceAllString(quoted[1], "$1")
	}
	return percentEscapes.ReplaceAllStringFunc(value, func(escapes string) string {
		decoded, _ := url.PathUnescape(escapes) // The pattern matches only valid ones.
		return decoded
	})
}

// eventData returns the member that holds an event's data in structured mode, and its value as JSON.
func eventData(mediaType string, sent *body) (member string, value []byte, err error) {
	data := sent.data
	// A form's type is what curl sends when it is told none.
	expectsJSON := mediaType == "" || mediaType == "application/x-www-form-urlencoded" ||
		strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json")
	if expectsJSON && jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true)) {
		return "data", bytes.Trim(data, jsonseq.Space), nil
	}
	// SDKs send a string without its quotes, even as JSON. A broken object is no such string.
	if kind := jsontext.Value(data).Kind(); expectsJSON && (kind == '{' || kind == '[') {
		return "", nil, fault.New(fault.Malformed, "the CloudEvent's data is not one valid JSON value")
	}

	if len(data) > maxOpaqueData {
		return "", nil, fault.New(fault.TooLarge,
			"the CloudEvent's data is not JSON, and is larger than %d MiB: send it in structured mode", maxOpaqueData>>20)
	}
	if err := sent.chargeUnlessSmall(quotedGrowth * len(data)); err != nil {
		return "", nil, err
	}
	isText := expectsJSON || strings.HasPrefix(mediaType, "text/") || strings.HasSuffix(mediaType, "xml")
	if isText && utf8.Valid(data) {
		value, err = jsontext.AppendQuote(nil, data)
		return "data", value, err
	}
	value, err = jsontext.AppendQuote(nil, base64.StdEncoding.EncodeToString(data))
	return "data_base64", value, err
}
