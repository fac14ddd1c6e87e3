package merging_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/service/apply"
	"mergeq/test/apptest"
)

// budget starts a server whose batches hold so many bytes.
func budget(bytes int) func(*apptest.Options) {
	return func(o *apptest.Options) { o.Service.Budget = apply.Budget{Bytes: bytes} }
}

// onPostgres returns an installation on PostgreSQL, for what SQLite does not have.
func onPostgres(t *testing.T) *apptest.Install { return apptest.New(t, apptest.Postgres) }

// counts requires an answer to hold the given fields.
func counts(t *testing.T, want string, reply apptest.Reply) {
	t.Helper()
	require.NoError(t, holds(reply.Body, want))
}

// holds returns an error unless got has all that want has. Arrays must be of one length, and numbers spelled alike.
func holds(got, want string) error {
	wanted, err := decode(want)
	if err != nil {
		return err
	}
	if found, err := decode(got); err != nil || !contains(found, wanted) {
		return fmt.Errorf("got %.3000s\nwant %s", got, want)
	}
	return nil
}

func contains(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for name, member := range want {
			found, has := object[name]
			ok = ok && has && contains(found, member)
		}
		return ok
	case []any:
		array, ok := got.([]any)
		ok = ok && len(array) == len(want)
		for i := range want {
			ok = ok && contains(array[i], want[i])
		}
		return ok
	default:
		return got == want
	}
}

// decode keeps each number as it is spelled.
func decode(text string) (value any, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err = decoder.Decode(&value); err != nil {
		err = fmt.Errorf("%w in %.200s", err, text)
	}
	return value, err
}

// canonical respells JSON with its members sorted, and leaves its numbers alone.
func canonical(text string) string {
	value, err := decode(text)
	if err != nil {
		return err.Error()
	}
	return encode(value)
}

func encode(value any) string {
	text, _ := json.Marshal(value) // Tests encode only what JSON can hold.
	return string(text)
}

// lines returns n lines, each formatted with its number.
func lines(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format+"\n", i)
	}
	return text.String()
}

// query returns the one value that a query gives, as text.
func query(t *testing.T, in *apptest.Install, sql string) (value string) {
	t.Helper()
	require.NoError(t, in.SQL.QueryRowContext(t.Context(), sql).Scan(&value))
	return value
}

// startUpdate calls for an update in the background. The result waits for its answer.
func startUpdate(t *testing.T, table apptest.Table) func() apptest.Reply {
	var reply apptest.Reply
	failed := make(chan error, 1)
	go func() {
		var err error
		reply, err = table.Server.Try(http.MethodPost, table.Path("/update"), "")
		failed <- err
	}()
	return func() apptest.Reply {
		t.Helper()
		require.NoError(t, <-failed)
		require.Equal(t, http.StatusOK, reply.Status, reply.Body)
		return reply
	}
}

// joined returns the values of a query's one column, with a separator between them.
func joined(t *testing.T, in *apptest.Install, separator, sql string) string {
	t.Helper()
	rows, err := in.SQL.QueryContext(t.Context(), sql)
	require.NoError(t, err)
	defer func() { require.NoError(t, rows.Close()) }()
	var all []string
	for rows.Next() {
		var value string
		require.NoError(t, rows.Scan(&value))
		all = append(all, value)
	}
	require.NoError(t, rows.Err())
	return strings.Join(all, separator)
}

// values returns the rows of a VALUES clause, each formatted with its number.
func values(n int, format string) string {
	return strings.ReplaceAll(strings.TrimSpace(lines(n, format)), "\n", ", ")
}
