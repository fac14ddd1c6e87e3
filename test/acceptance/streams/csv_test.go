package streams_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
)

const salesColumns = `"key": ["shop"], "columns": [{"name": "shop", "type": "text"},
	{"name": "total", "type": "float", "merge": "sum"}, {"name": "day", "type": "date"}, {"name": "tags", "type": "json"}]`

func TestBadRowsOfCSVBecomeRejects(t *testing.T) {
	const file = "id;shop;total;day;tags\n" +
		"1;north;1,5;;\n" +
		"2;north;1.5;;\n" + // A table would read this number, but decimal=comma does not.
		"3;north;100;45000;\n" +
		"4;north;100;;{oops\n" +
		"5;north;100\n" +
		"6;\"two\nlines\";100;;;spare\n" +
		"7;north;2;;\n" +
		";Total;405;;\n"
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		stream := server.DeclareStream("s", `{"id": "id", "on_invalid": "reject"}`)
		fed := server.Declare("fed", `{"stream": "s", `+salesColumns+`}`)
		own := server.Declare("own", `{"on_invalid": "reject", "unknown_fields": "ignore", `+salesColumns+`}`)

		for queue, table := range map[apptest.Table]apptest.Table{stream: fed, own: own} {
			receipt := queue.Do(http.StatusAccepted, http.MethodPost, "/writes?decimal=comma", file, "Content-Type", "text/csv")
			assert.EqualValues(t, 8, receipt.Get("accepted").Int())
			assert.EqualValues(t, 6, queue.Update().Get("rejected").Int())
			assert.JSONEq(t, `[{"shop":"north","total":3.5,"day":null,"tags":null}]`, table.Rows())
			rejects := queue.Get("/rejects")
			for i, reason := range []string{"decimal=comma", "45000", "is not JSON", "line 6: the row that begins", "has no heading", "sums up"} {
				message := rejects.Get("rejects.#.error").Array()[i].String()
				assert.Contains(t, message, reason)
				assert.NotContains(t, message, `"cell"`)
				assert.NotContains(t, message, "JSON object")
			}
			assert.Contains(t, rejects.Get("rejects.3.write").String(), "5;north;100")
			assert.Contains(t, rejects.Get("rejects.4.write").String(), "spare")
			assert.EqualValues(t, 6, queue.Do(http.StatusOK, http.MethodPost, "/rejects/retry", "").Get("rejected").Int())
			queue.Do(http.StatusOK, http.MethodPost, "/rejects/1/retry", `{"id":"2","shop":"north","total":1.5}`)
			assert.JSONEq(t, `[{"shop":"north","total":5,"day":null,"tags":null}]`, table.Rows())
		}

		// A row with a bad cell has kept its id.
		stream.Do(http.StatusAccepted, http.MethodPost, "/writes?decimal=comma", file, "Content-Type", "text/csv")
		assert.EqualValues(t, 5, stream.Update().Get("duplicates").Int())
	})
}

func TestUnreadableOrAmbiguousCSVIsRefusedWhole(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	stream := server.DeclareStream("s", `{"on_invalid": "reject"}`)
	server.Declare("fed", `{"stream": "s", `+salesColumns+`}`)
	for _, file := range []string{
		"shop;total\na;1\nb;1,234\n",
		"shop,day\na,2024-01-01\nb,03/04/2024\n",
		"shop,day\na,2024-01-01\nb,03/04/24\n",
		"shop,total\na,1.234\nb,\"1,5\"\n",
		"shop,total\na,1\n\"b,2\nc,3\n",
		"shop,total\na,1\n\xff,2\n",
	} {
		refusal := stream.Do(http.StatusUnprocessableEntity, http.MethodPost, "/writes", file, "Content-Type", "text/csv")
		assert.EqualValues(t, 3, refusal.Get("line").Int(), file)
	}
	assert.Zero(t, stream.Get("/depth").Get("depth").Int())
}

func TestJSONThatCannotBeConvertedBecomesAReject(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	stream := server.DeclareStream("s", `{"on_invalid": "reject"}`)
	fed := server.Declare("fed", `{"stream": "s", `+salesColumns+`}`)
	stream.Do(http.StatusAccepted, http.MethodPost, "/writes?decimal=comma",
		`{"shop":"a","total":"1.5"} {"shop":"a","day":"03/04/2024"} {"shop":"a","total":"2,5"}`)
	assert.EqualValues(t, 2, stream.Update().Get("rejected").Int())
	assert.JSONEq(t, `[{"shop":"a","total":2.5,"day":null,"tags":null}]`, fed.Rows())
}

func TestJSONIsConvertedPastWhatIsNoObject(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	stream := server.DeclareStream("s", `{"on_invalid": "reject"}`)
	fed := server.Declare("fed", `{"stream": "s", `+salesColumns+`}`)
	stream.Do(http.StatusAccepted, http.MethodPost, "/writes?decimal=comma",
		`null {"shop":"a","total":"1.234"} ["text", [{"shop":"a"}], {"shop":"a","total":"1.000"}]`)
	assert.EqualValues(t, 3, stream.Update().Get("rejected").Int())
	assert.JSONEq(t, `[{"shop":"a","total":2234,"day":null,"tags":null}]`, fed.Rows())
}

func TestShiftedCellsDoNotMakeAFileAmbiguous(t *testing.T) {
	server := apptest.New(t, apptest.Embedded).Start()
	stream := server.DeclareStream("s", `{"on_invalid": "reject"}`)
	fed := server.Declare("fed", `{"stream": "s", `+salesColumns+`}`)
	stream.Do(http.StatusAccepted, http.MethodPost, "/writes", "shop;total\na;1\nflat;1,234;5\na;2\n", "Content-Type", "text/csv")
	assert.EqualValues(t, 1, stream.Update().Get("rejected").Int())
	assert.JSONEq(t, `[{"shop":"a","total":3,"day":null,"tags":null}]`, fed.Rows())
}

func TestARejectHasTheReasonOfItsOwnField(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		stream := server.DeclareStream("s", `{"on_invalid": "reject"}`)
		server.Declare("fed", `{"stream": "s", "key": ["k"], "columns": [{"name": "k", "type": "int"}, {"name": "n", "type": "float", "from": "sum"}]}`)
		stream.Do(http.StatusAccepted, http.MethodPost, "/writes?decimal=comma", "sum;k\n1.5;1\n1.5;x\n", "Content-Type", "text/csv")
		stream.Write(`"CSV \u0000. The row is: a"`) // PostgreSQL cannot store that character.
		stream.Update()
		reasons := stream.Get("/rejects").Get("rejects.#.error").Array()
		require.Len(t, reasons, 3)
		assert.Contains(t, reasons[0].String(), "decimal=comma")
		assert.NotContains(t, reasons[1].String(), "decimal=comma")
		assert.Contains(t, reasons[2].String(), "is not a JSON object")
	})
}
