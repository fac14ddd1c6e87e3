package table_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASyntaxErrorNamesOnlyAColumn(t *testing.T) {
	plain := everyType(t).Router()
	mapped := route(t, `{"envelope": "events"}`, `{"key": ["k"], "columns": [{"name": "k", "type": "text", "from": "a.b"}]}`)
	for text, column := range map[string]string{
		`{"int":x}`:                       "int",
		`[{"k":"a"},{"json":{"deep":x}}]`: "json",
		`{"int":1,x}`:                     "",
		`[[1,x]]`:                         "",
		`{"events":[{"a":x}]}`:            "events",
	} {
		require.Equal(t, column, plain.CheckSyntax([]byte(text)).Column, text)
		require.Empty(t, mapped.CheckSyntax([]byte(text)).Column, "%s: these members are paths, and not columns", text)
	}
}
