package postgres

import (
	"encoding/hex"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5/pgtype"

	"mergeq/table"
)

// arrayCodec sends a database array as its SQL literal, and receives it as JSON.
func arrayCodec(f *table.Field) codec {
	encode := func(out []byte, v table.Value) []byte { return appendArrayLiteral(out, f.Element, v.S) }
	decode := func(data []byte) table.Value {
		if f.Element.Type == table.Bytes {
			data = hexToBase64(data)
		}
		return f.Stored(string(data))
	}
	return codec{pgtype.TextOID, pgtype.TextArrayOID, true, encode, decode}
}

var escapeElement = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func appendArrayLiteral(out []byte, element *table.Field, array string) []byte {
	var items []string
	for item := range table.Items(array) {
		if item == "null" {
			items = append(items, "NULL")
			continue
		}
		if element.Type != table.JSON {
			item = table.Unquote(item)
		}
		if element.Type == table.Bytes {
			item = `\x` + hex.EncodeToString([]byte(element.Stored(item).S))
		}
		items = append(items, `"`+escapeElement.Replace(item)+`"`)
	}
	return append(append(append(out, '{'), strings.Join(items, ",")...), '}')
}

// hexToBase64 respells a JSON array of bytea. It leaves anything else as it is, to be found foreign.
func hexToBase64(array []byte) []byte {
	var texts []*string
	if json.Unmarshal(array, &texts) != nil {
		return array
	}
	items := make([][]byte, len(texts))
	for i, text := range texts {
		if text == nil {
			continue
		}
		digits, isHex := strings.CutPrefix(*text, `\x`)
		item, err := hex.AppendDecode([]byte{}, []byte(digits))
		if !isHex || err != nil {
			return append([]byte("bytea "), array...)
		}
		items[i] = item
	}
	respelled, _ := json.Marshal(items, json.FormatNilSliceAsNull(true)) // Bytes always marshal.
	return respelled
}
