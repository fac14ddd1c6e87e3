package writes

import (
	"bytes"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
)

func TestHeadWorksWhereGetDoes(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	table := server.Declare("t", apptest.Counter)
	table.Do(200, post, "/writes?wait=true", `{"k":"a"}{"k":"b"}`)
	for _, path := range []string{
		"/", "/healthz", "/readyz", "/openapi.json", "/metrics", "/v1/depth", table.Path(""), table.Path("/rejects"),
		table.Path("/rows?format=csv"), table.Path("/records?from=earliest"),
	} {
		got, head := server.Do(200, get, path, ""), server.Do(200, http.MethodHead, path, "")
		assert.Equal(t, got.Header.Get("Content-Type"), head.Header.Get("Content-Type"), path)
		if strings.Contains(path, "?") {
			assert.Empty(t, head.Header.Get("Content-Length"), path)
		}
	}
	table.Do(200, http.MethodHead, "/records?follow=true", "")
	table.Get("/depth") // The tail must not keep the connection.
	server.Table("missing").Do(404, http.MethodHead, "", "")
	table.Do(405, http.MethodHead, "/update", "")
}

func TestADeclarationWarnsOfColumnsThatNoWriteCanFill(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		in.Exec("CREATE TABLE t (k varchar(20) PRIMARY KEY, n bigint, created_at timestamp NOT NULL)")
		table := in.Start().Table("t")
		answer := table.Do(201, put, "", `{"columns": [{"name": "n"}]}`)
		assert.Contains(t, answer.Get("warnings.0").String(), "created_at")
		assert.JSONEq(t, answer.Body, table.Do(200, put, "", answer.Body).Body)
		assert.False(t, table.Do(200, put, "", `{"ops": ["update"]}`).Get("warnings").Exists())
		assert.False(t, table.Do(200, put, "", `{"all_columns": true}`).Get("warnings").Exists())
	})
}

func TestRefusedWritesAreLoggedWithoutTheirValues(t *testing.T) {
	var logged bytes.Buffer
	server := apptest.New(t, apptest.Embedded).Start(func(o *apptest.Options) { o.API.Log = slog.New(slog.NewTextHandler(&logged, nil)) })
	table := server.Declare("t", apptest.Counter)
	table.Do(422, post, "/writes", `{"k":"a","$op":"secret"}`)
	table.Do(422, post, "/writes", `"secret"`)
	table.Do(422, post, "/writes", "k,n\na,secret\n", "Content-Type", "text/csv")
	table.Do(400, post, "/writes", `{"k":"a","n":secret}`)
	table.Do(422, post, "/writes", `{"secret@example.com":{"n":1}}`)
	table.Do(422, post, "/writes", `{"k":"a","misspelt":1}`)
	const flood = 200
	for range flood {
		table.Do(422, post, "/writes", `{"k":"a","n":"secret"}`)
	}
	server.Stop()
	assert.Contains(t, logged.String(), `table=t column=n reason="does not fit the column's type, int"`)
	assert.Contains(t, logged.String(), "column=misspelt")
	assert.NotContains(t, logged.String(), "secret")
	assert.Less(t, strings.Count(logged.String(), "write refused"), flood/2)
}
