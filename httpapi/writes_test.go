package httpapi_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
)

const salesTable = `{"key": ["shop"], "columns": [{"name": "shop", "type": "text"}, {"name": "takings", "type": "decimal", "merge": "sum"},
	{"name": "day", "type": "date"}, {"name": "open", "type": "bool"}]}`

func postCSV(table apptest.Table, status int, query, body string) apptest.Reply {
	return table.Do(status, http.MethodPost, "/writes"+query, body, "Content-Type", "Text/CSV; charset=utf-8")
}

func TestCSVWrites(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		sales := in.Start().Declare("sales", salesTable)
		const file = "\ufeffSales;;\r\n\r\nShop;Takings;Day;Open;$op\r\nKöln;1.234;03.04.2024;yes;\r\nBonn;5;;;\r\nKöln;0,5;;;\r\nBonn;;;;delete\r\n"

		refusal := postCSV(sales, 422, "", file)
		assert.Contains(t, refusal.Get("detail").String(), `line 4: column "takings": "1.234" is`)
		assert.EqualValues(t, 4, refusal.Get("line").Int())
		assert.Contains(t, postCSV(sales, 422, "?decimal=comma", file).Body, "date_order=dmy")
		postCSV(sales, 422, "?decimal=dot", file)
		assert.Contains(t, sales.Do(400, http.MethodPost, "/writes", file).Body, "Content-Type: text/csv")
		assert.Zero(t, sales.Get("/depth").Get("depth").Int())

		assert.EqualValues(t, 4, postCSV(sales, 200, "?decimal=comma&date_order=dmy&wait", file).Get("accepted").Int())
		assert.JSONEq(t, `[{"shop": "Köln", "takings": "1234.5", "day": "2024-04-03", "open": true}]`, sales.Rows())
	})
}

func TestCSVRefusals(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	refusal := postCSV(server.Declare("sales", salesTable), 422, "", "shop,takings\n\"two\nlines\",1\n\nb,lots\n")
	assert.Equal(t, `line 5: column "takings": "lots" is not a number`, refusal.Get("detail").String())

	name := strings.Repeat("n", 60)
	wordy := server.Declare("wordy", `{"key": [], "columns": [{"name": "`+name+`", "type": "text"}]}`)
	// More than the budget for all bodies passes through, so one that was not released would show.
	for range 9 {
		assert.Contains(t, postCSV(wordy, 413, "", name+strings.Repeat("\nx", 300_000)).Body, "as JSON")
	}
	postCSV(wordy, 202, "", name+"\nx")
}

func TestNamedCharsetAndNullMark(t *testing.T) {
	sales := apptest.New(t, apptest.Embedded).Start().Declare("sales", salesTable)
	post := func(status int, contentType, body string) string {
		return sales.Do(status, http.MethodPost, "/writes?null=NULL", body, "Content-Type", contentType).Body
	}
	const file = "shop;takings;day\nK\xf6ln \x80;1;NULL\n"
	assert.Contains(t, post(422, "text/csv; charset=UTF8", file), "charset=windows-1252")
	assert.Contains(t, post(422, "text/csv; charset=elvish", file), "is not a known charset")
	post(202, `text/csv; header=present; Charset="Windows-1252"`, file)
	post(202, "application/json;charset=cp1252", "{\"shop\": \"K\xf6ln \x80\", \"takings\": 2}")
	post(413, "text/csv; charset=cp1252", strings.Repeat("\x80", 6<<20)) // Each takes three bytes in UTF-8.
	sales.Update()
	assert.JSONEq(t, `[{"shop": "Köln €", "takings": "3", "day": null, "open": null}]`, sales.Rows())
}

func TestIdleCharsetLabelLeavesUTF8Alone(t *testing.T) {
	sales := apptest.New(t, apptest.Embedded).Start().Declare("sales", salesTable)
	for _, label := range []string{"ISO-8859-1", "us-ascii", "utf8", "utf8mb4", "binary"} {
		sales.Do(202, http.MethodPost, "/writes", `{"shop": "Köln", "takings": 1}`, "Content-Type", "application/json; charset="+label)
		sales.Do(202, http.MethodPost, "/writes", "shop,takings\nKöln,1\n", "Content-Type", "text/csv; charset="+label)
	}
	sales.Do(202, http.MethodPost, "/writes", "shop,takings\nK\xf6ln,1\n", "Content-Type", "text/csv; charset=ISO-8859-1")
	sales.Update()
	assert.JSONEq(t, `[{"shop": "Köln", "takings": "11", "day": null, "open": null}]`, sales.Rows())
}

func TestByteThatTheCharsetLacksIsRefused(t *testing.T) {
	sales := apptest.New(t, apptest.Embedded).Start().Declare("sales", salesTable)
	for _, c := range []struct{ contentType, body string }{
		{"text/csv; charset=windows-1252", "shop\r\nK\xf6ln\r\n\x81\r\n"},
		{"text/csv; charset=shift_jis", "shop\r\x93\x8c\r\x93"},
		{"text/csv; charset=utf-16le", "s\x00h\x00o\x00p\x00\n\x00\xfd\xff\n\x00\x00\xd8"},
		{"application/json", "\xff\xfe{\x00}\x00\n\x00\n\x00\x00\xd8"},
		{"text/csv", "\xff\xfes\x00h\x00o\x00p\x00\n\x00\n\x00\x00\xd8"},
		{"application/json; charset=windows-1253", "{\"shop\": \"a\"}\n\n{\"shop\": \"\xd2\"}"},
	} {
		refusal := sales.Do(422, http.MethodPost, "/writes", c.body, "Content-Type", c.contentType)
		assert.Contains(t, refusal.Get("detail").String(), "line 3: the text has bytes that are no character in", c.contentType)
	}
	// A replacement character that the sender wrote is text like any other.
	sales.Do(202, http.MethodPost, "/writes", "s\x00h\x00o\x00p\x00\n\x00\xfd\xff", "Content-Type", "text/csv; charset=utf-16le")
}

func TestLogGivesTheCauseOfConversionErrors(t *testing.T) {
	for _, c := range []struct{ contentType, body, cause string }{
		{"text/csv", "shop,takings\na,secret\n", `column=takings reason="does not fit the column's type, decimal"`},
		{"text/csv", "shop,secret\na,1\n", "column … is not declared"},
		{"text/csv", "shop,takings\nsecret\n", "the row that begins … ends after"},
		{"text/csv", "shop,day\na,03/04/1987\n", `column=day reason="… is … with the day first`},
		{"application/json", `{"shop": "a", "day": "03/04/1987"}`, `column=day reason="… is … with the day first`},
	} {
		var logged bytes.Buffer
		server := apptest.New(t, apptest.Embedded).Start(func(o *apptest.Options) { o.API.Log = slog.New(slog.NewTextHandler(&logged, nil)) })
		server.Declare("sales", salesTable).Do(422, http.MethodPost, "/writes", c.body, "Content-Type", c.contentType)
		server.Stop()
		assert.Contains(t, logged.String(), c.cause)
		assert.NotRegexp(t, "secret|1987", logged.String())
	}
}

func TestCompactDateIsNotAnEpoch(t *testing.T) {
	seen := apptest.New(t, apptest.Embedded).Start().Declare("seen", `{"key": [], "columns": [{"name": "at", "type": "timestamp", "epoch": "s"}]}`)
	assert.Contains(t, seen.Do(422, http.MethodPost, "/writes", `{"at": "20240325"}`).Body, "could be a date or a count")
	assert.Contains(t, postCSV(seen, 422, "", "at\n20240325\n").Body, "could be a date or a count")
	for _, text := range []string{"202403250830", "20240325083000", "20240325.0"} {
		assert.Contains(t, postCSV(seen, 422, "", "at\n"+text).Body, "could be a date or a count")
		assert.Contains(t, seen.Do(422, http.MethodPost, "/writes", `{"at": "`+text+`"}`).Body, "could be a date or a count")
	}
	postCSV(seen, 202, "", "at\n20240325e0\n")
	seen.Write(`{"at": 20240325}`)
}

func TestSQLiteRefusesInfinity(t *testing.T) {
	in := apptest.New(t, apptest.Embedded)
	in.Exec("CREATE TABLE terms (id integer PRIMARY KEY, until date)")
	terms := in.Start().Declare("terms", `{"all_columns": true}`)
	assert.Contains(t, postCSV(terms, 422, "", "id,until\n1,infinity\n").Body, "only PostgreSQL")
}

func TestJSONIsRespelled(t *testing.T) {
	sales := apptest.New(t, apptest.Embedded).Start().Declare("sales", salesTable)
	sales.Write("\ufeff\n" + `{"shop": "a", "takings": "1,000.5", "day": "25 Mar 2024", "open": "Yes"}`)
	sales.Write("\xff\xfe" + strings.Join(strings.Split(`{"shop": "a", "takings": 1}`, ""), "\x00") + "\x00")
	sales.Do(202, http.MethodPost, "/writes?decimal=comma", `{"shop": "a", "takings": "2.000"}{"shop": "a", "takings": 0.125}`)
	sales.Update()
	assert.JSONEq(t, `[{"shop": "a", "takings": "3001.625", "day": "2024-03-25", "open": true}]`, sales.Rows())

	refusal := sales.Do(422, http.MethodPost, "/writes", "[\n{\"shop\": \"a\"},\n{\"shop\": \"b\", \"day\": \"03/04/2024\"}]")
	assert.Regexp(t, `^line 3, write 2: column "day": "03/04/2024" .* date_order=mdy$`, refusal.Get("detail").String())
}
