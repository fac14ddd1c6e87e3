package merging_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/inspect"
	"mergeq/service/mempool"
	"mergeq/test/apptest"
)

const words = `{"target": "words", "ops": ["merge", "delete"], "columns": [{"name": "k"}, {"name": "n", "merge": "sum"}, {"name": "a"}]}`

// createWords creates a table whose key has a collation, or for "" the server's default for utf8mb4.
func createWords(in *apptest.Install, name, collation string) {
	text := "CHARACTER SET utf8mb4"
	if collation != "" {
		text = "COLLATE " + collation
	}
	in.Exec("CREATE TABLE " + name + " (k varchar(40) " + text + " PRIMARY KEY, n int CHECK (n < 1000), a varchar(10), v int)")
}

func keyQuery(key string) string { return "key=" + url.QueryEscape(key) }

func TestEqualSpellingsAreOneRowInWriteOrder(t *testing.T) {
	apptest.EachMySQL(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		for i, collation := range []string{"", "utf8mb4_unicode_ci", "utf8mb4_unicode_520_ci", "utf8mb3_general_ci", "utf8mb4_czech_ci", "latin1_swedish_ci"} {
			name := fmt.Sprint("words", i)
			createWords(in, name, collation)
			in.Exec("INSERT INTO " + name + " (k, n) VALUES ('Résumé', 100), ('thé', 100)")
			table := server.Declare(name, strings.Replace(words, "words", name, 1))
			table.Write(`{"k": "Café", "n": 1, "a": "1"} {"k": "CAFE", "n": 2, "a": "2"} {"k": "resume", "n": 1, "a": "1"}`)
			table.Write(`{"k": "cafè", "n": 4, "a": "3"} {"k": "RÉSUMÉ", "n": 2, "a": "2"} {"$op": "delete", "k": "THE"} {"k": "THÈ", "n": 1}`)

			const cafe, resume, tea = `{"k":"Café","n":7,"a":"3"}`, `{"k":"Résumé","n":103,"a":"2"}`, `{"k":"THÈ","n":1,"a":null}`
			for key, want := range map[string]string{"cafe": cafe, "CAFÉ": cafe, "rèsume": resume, "the": tea} {
				assert.JSONEq(t, want, table.Get("/rows?pending=true&"+keyQuery(key)).Get("rows.0").Raw, collation)
			}
			merged := table.Get("/merged?from=earliest").Get("rows")
			assert.ElementsMatch(t, []any{"Café", "resume", "THÈ"}, merged.Get("#.k").Value(), collation)

			assert.Zero(t, table.Update().Get("rejected").Int(), collation)
			assert.JSONEq(t, "["+cafe+","+resume+","+tea+"]", table.Rows(), collation)
			assert.JSONEq(t, cafe, table.Get("/rows?"+keyQuery("CAFÈ")).Get("rows.0").Raw, collation)
		}
	})
}

func TestTrailingSpacesAreStoredThoughTheyDoNotCount(t *testing.T) {
	apptest.EachMySQL(t, func(t *testing.T, in *apptest.Install) {
		createWords(in, "words", "utf8mb4_unicode_ci")
		table := in.Start().Declare("words", words)
		table.Write(`{"k": "Straße ", "n": 1} {"k": "STRASSE", "n": 2} {"k": "strasse\u00a0", "n": 4} {"k": " strasse", "n": 8}`)
		table.Update()
		assert.JSONEq(t, `[{"k":" strasse","n":8,"a":null}, {"k":"Straße ","n":7,"a":null}]`, table.Rows())
	})
}

func TestADeleteIsRememberedForEverySpelling(t *testing.T) {
	apptest.EachMySQL(t, func(t *testing.T, in *apptest.Install) {
		createWords(in, "words", "")
		table := in.Start().Declare("words", `{"target": "words", "version": "v", "ops": ["merge", "delete"], "columns": [{"name": "k"}, {"name": "v"}]}`)
		table.Write(`{"$op": "delete", "k": "Café", "v": 5} {"$op": "delete", "k": "Ёлка", "v": 5}`)
		table.Update()

		table.Write(`{"k": "CAFE", "v": 4} {"k": "ЁЛКА", "v": 4}`)
		assert.Empty(t, table.Get("/rows?pending=true&"+keyQuery("ёлка")).Get("rows").Array())
		table.Update()
		assert.JSONEq(t, `[]`, table.Rows())

		table.Write(`{"k": "cafè", "v": 6}`)
		table.Update()
		assert.JSONEq(t, `[{"k":"cafè","v":6}]`, table.Rows())
	})
}

func TestRejectsAreFoundRetriedAndDiscardedByAnySpelling(t *testing.T) {
	apptest.EachMySQL(t, func(t *testing.T, in *apptest.Install) {
		createWords(in, "words", "")
		table := in.Start().Declare("words", words)
		table.Write(`{"k": "Café", "n": 600} {"k": "CAFÈ", "n": 600} {"k": "cafe", "n": 1} {"k": "CAFE", "n": 700} {"k": "thé", "n": 1000}`)
		require.EqualValues(t, 3, table.Update().Get("rejected").Int())
		assert.Len(t, table.Get("/rejects?"+keyQuery("cafê")).Get("rejects").Array(), 2)

		table.Do(http.StatusOK, http.MethodDelete, "/rejects?"+keyQuery("THE"), "")
		in.Exec("UPDATE words SET n = -1000")
		assert.EqualValues(t, 2, table.Do(http.StatusOK, http.MethodPost, "/rejects/retry", "").Get("retried").Int())
		assert.JSONEq(t, `[{"k":"Café","n":300,"a":null}]`, table.Rows())
	})
}

func TestADirectRequestMergesItsSpellings(t *testing.T) {
	apptest.EachMySQL(t, func(t *testing.T, in *apptest.Install) {
		createWords(in, "words", "")
		table := in.Start().Declare("words", apptest.With(words, `"mode": "direct"`))
		table.Do(http.StatusOK, http.MethodPost, "/writes", `{"k": "é", "n": 1, "a": "1"} {"k": "E", "n": 2, "a": "2"}`)
		assert.JSONEq(t, `[{"k":"é","n":3,"a":"2"}]`, table.Rows())
	})
}

func TestEachTableOfAStreamHasItsOwnCollation(t *testing.T) {
	apptest.EachMySQL(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		// The partition is chosen by a part of the key that needs no database.
		stream := server.DeclareStream("events", `{"partitions": 4, "partition_by": "site"}`)
		declare := func(name, collation, start string) apptest.Table {
			in.Exec("CREATE TABLE " + name + " (site int, k varchar(40) COLLATE " + collation + ", n int, PRIMARY KEY (site, k))")
			return server.Declare(name, `{"stream": "events", `+start+` "columns": [{"name": "n", "merge": "sum"}]}`)
		}
		blind, turkish := declare("blind", "utf8mb4_general_ci", ""), declare("turkish", "utf8mb4_turkish_ci", "")
		stream.Write(`{"site": 1, "k": "I", "n": 1} {"site": 1, "k": "i", "n": 2} {"site": 1, "k": "ı", "n": 4} {"site": 2, "k": "İ", "n": 8}`)
		assert.EqualValues(t, 5, turkish.Get("/rows?pending=true&key=1&"+keyQuery("ı")).Get("rows.0.n").Int())
		stream.Update()
		const blindRows = `[{"site":1,"k":"I","n":7}, {"site":2,"k":"İ","n":8}]`
		assert.JSONEq(t, blindRows, blind.Rows())
		assert.JSONEq(t, `[{"site":1,"k":"I","n":5}, {"site":1,"k":"i","n":2}, {"site":2,"k":"İ","n":8}]`, turkish.Rows())

		filled := declare("filled", "utf8mb4_general_ci", `"start": "earliest",`)
		stream.Update()
		assert.JSONEq(t, blindRows, filled.Rows())
	})
}

// cureIn returns the ALTER TABLE that ends an error's message.
func cureIn(t *testing.T, reply apptest.Reply) string {
	t.Helper()
	_, statement, found := strings.Cut(reply.Get("detail").String(), "ALTER TABLE")
	require.True(t, found, reply.Body)
	return "ALTER TABLE" + statement
}

func TestPartitionsNeedABinaryCollation(t *testing.T) {
	apptest.EachMySQL(t, func(t *testing.T, in *apptest.Install) {
		createWords(in, "words", "utf8mb4_general_ci")
		server := in.Start()
		partitioned := apptest.With(words, `"partitions": 8`)
		refusal := server.Table("words").Do(http.StatusUnprocessableEntity, http.MethodPut, "", partitioned)
		assert.Contains(t, refusal.Body, "one partition")

		// The binary collation still pads, so these are one row and must share a partition.
		in.Exec(cureIn(t, refusal))
		table := server.Declare("words", partitioned)
		for spaces := range 9 {
			table.Write(fmt.Sprintf(`{"k": "a%s", "n": 1, "a": "%d"}`, strings.Repeat(" ", 8-spaces), spaces))
		}
		table.Write(`{"k": "A", "n": 1}`)
		table.Update()
		const rows = `[{"k":"A","n":1,"a":null}, {"k":"a        ","n":9,"a":"8"}]`
		assert.JSONEq(t, rows, table.Rows())

		// A collation that is altered later stops the updates, and loses nothing.
		in.Exec("DELETE FROM words")
		table.Write(`{"k": "b", "n": 1} {"k": "B", "n": 1}`)
		in.Exec("ALTER TABLE words MODIFY k varchar(40) COLLATE utf8mb4_unicode_ci")
		stopped := table.Do(http.StatusConflict, http.MethodPost, "/update", "")
		assert.Equal(t, "schema_changed", stopped.Get("code").String())
		in.Exec(cureIn(t, stopped))
		assert.EqualValues(t, 2, table.Update().Get("rows.inserted").Int())
	})
}

func TestAStreamIsNotPartitionedByACollatedColumn(t *testing.T) {
	apptest.EachMySQL(t, func(t *testing.T, in *apptest.Install) {
		createWords(in, "words", "")
		server := in.Start()
		server.DeclareStream("events", `{"partitions": 2, "partition_by": "k"}`)
		const fed = `{"stream": "events", "columns": [{"name": "n", "merge": "sum"}]}`
		refusal := server.Table("words").Do(http.StatusUnprocessableEntity, http.MethodPut, "", fed)
		assert.Contains(t, refusal.Body, "partition_by")
		in.Exec(cureIn(t, refusal))
		server.Declare("words", fed)
	})
}

func TestQueuedWritesFollowACollationThatIsAltered(t *testing.T) {
	apptest.EachMySQL(t, func(t *testing.T, in *apptest.Install) {
		createWords(in, "words", "utf8mb4_bin")
		table := in.Start().Declare("words", words)
		table.Write(`{"k": "é", "n": 1} {"k": "E", "n": 2}`)
		pending := func() int64 { return table.Get("/rows?pending=true&key=E").Get("rows.0.n").Int() }
		assert.EqualValues(t, 2, pending())
		in.Exec("ALTER TABLE words MODIFY k varchar(40) COLLATE utf8mb4_general_ci")
		assert.EqualValues(t, 3, pending())
		table.Update()
		assert.JSONEq(t, `[{"k":"é","n":3,"a":null}]`, table.Rows())
	})
}

func TestACollationThatCannotBeFollowedIsRefused(t *testing.T) {
	in := apptest.New(t, apptest.MariaDB)
	createWords(in, "words", "utf8mb4_uca1400_as_ci")
	server := in.Start()
	in.Exec(cureIn(t, server.Table("words").Do(http.StatusUnprocessableEntity, http.MethodPut, "", words)))
	server.Declare("words", words)
}

func TestAPendingReadFromTheLogFindsEverySpelling(t *testing.T) {
	apptest.EachMySQL(t, findEverySpellingInTheLog)
}

func findEverySpellingInTheLog(t *testing.T, in *apptest.Install) {
	createWords(in, "words", "")
	server := in.Start()
	server.Declare("words", words).Write(`{"k": "É", "n": 1} {"k": "éé", "n": 2} {"k": "e", "n": 4}`)

	withoutTails := inspect.New(inspect.Config{
		DB: server.DB, Queue: in.Queue, Catalog: server.Service.Catalog, BatchBytes: 1 << 20, TailMemory: mempool.New(1 << 20),
	})
	defer withoutTails.Close()
	memory := mempool.New(64 << 20).Reserve()
	page, err := withoutTails.Pending(t.Context(), "words", []string{"è"}, &memory)
	require.NoError(t, err)
	require.Len(t, page.Rows, 1)
	assert.Equal(t, "É", page.Rows[0][0].S)
	assert.EqualValues(t, 5, page.Rows[0][1].N)
}

// The server itself is the model here: it applies each write alone to a twin of the table.
func TestBatchesOfSpellingsGiveWhatSingleStatementsDo(t *testing.T) {
	letters := []string{"e", "E", "é", "e\u0301", "ss", "ß", "s", "a", "Å", "aa", "i", "ı", "İ", "😀", "😁", " ", "\u00a0", "\u200b"}
	apptest.EachMySQL(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		for seed, collation := range []string{"", "utf8mb4_unicode_520_ci", "utf8mb4_danish_ci"} {
			name := fmt.Sprint("words", seed)
			createWords(in, name, collation)
			createWords(in, name+"_twin", collation)
			table := server.Declare(name, strings.Replace(words, "words", name, 1))
			twin := server.Declare(name+"_twin", strings.Replace(words, "words", name+"_twin", 1))

			random := rand.New(rand.NewPCG(uint64(seed), 0))
			for range 3 {
				tx, err := in.SQL.BeginTx(t.Context(), nil)
				require.NoError(t, err)
				var body strings.Builder
				for i := range 300 {
					key := letters[random.IntN(len(letters))] + letters[random.IntN(len(letters))]
					switch random.IntN(8) {
					case 0:
						fmt.Fprintf(&body, `{"$op": "delete", "k": "%s"}`, key)
						_, err = tx.ExecContext(t.Context(), "DELETE FROM "+twin.Name+" WHERE k = ?", key)
					case 1:
						fmt.Fprintf(&body, `{"k": "%s", "n": 1}`, key)
						_, err = tx.ExecContext(t.Context(), "INSERT INTO "+twin.Name+" (k, n) VALUES (?, 1) ON DUPLICATE KEY UPDATE n = coalesce(n, 0) + 1", key)
					default:
						fmt.Fprintf(&body, `{"k": "%s", "a": "%d"}`, key, i)
						_, err = tx.ExecContext(t.Context(), "INSERT INTO "+twin.Name+" (k, a) VALUES (?, ?) ON DUPLICATE KEY UPDATE a = ?", key, i, i)
					}
					require.NoError(t, err)
				}
				require.NoError(t, tx.Commit())
				table.Write(body.String())
				require.Zero(t, table.Update().Get("rejected").Int(), collation)
				require.JSONEq(t, twin.Rows(), table.Rows(), collation)
			}
		}
	})
}
