package table_test

import (
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/table"
)

func TestEnvelopes(t *testing.T) {
	const body = `{"x": {"batch": [ {"who": 1} , 7 ]}} {"x": {"batch": []}} [{"x": {"batch": 1}}] {"x": {"batch": [{"who": 2}]}} {"x": {"batch": []}}`
	texts := func(r *table.Router, incoming bool, skip int) (found []string) {
		d := r.NewDecoder()
		defer d.Release()
		d.Incoming = incoming
		d.Start([]byte(body), queuedAt)
		require.NoError(t, d.Skip(skip))
		var w table.RoutedWrite
		for d.More() {
			if fault, ok := errors.AsType[*table.WriteError](d.Next(&w, nil)); ok {
				require.Equal(t, skip+len(found), fault.Index)
			}
			found = append(found, w.Text)
		}
		require.ErrorIs(t, d.Next(&w, nil), io.EOF)
		return found
	}
	items := []string{`{"who": 1}`, "7", `{"x": {"batch": 1}}`, `{"who": 2}`}
	ours := route(t, `{"envelope": "x.batch"}`)
	require.Equal(t, items, texts(ours, true, 0))
	require.Len(t, texts(ours, false, 0), 5, "our records hold bare writes")
	require.Equal(t, items[1:], texts(route(t, `{"envelope": "x.batch", "topic": "theirs"}`), false, 1))
}
