package streams_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"mergeq/test/apptest"
)

func TestRowsByAPrefixOfTheKeyWithSomeColumns(t *testing.T) {
	apptest.EachStack(t, func(t *testing.T, in *apptest.Install) {
		usage := in.Start().Declare("usage", `{"key": ["who", "day"], "columns": [
			{"name": "n", "type": "int", "merge": "sum"}, {"name": "day", "type": "int"}, {"name": "who", "type": "text"},
			{"name": "a,b", "type": "float", "merge": "avg"}]}`)
		var writes, export strings.Builder
		export.WriteString("n,day\n")
		for day := range 350 {
			for _, who := range []string{"ac", "acme", "acme2"} {
				fmt.Fprintf(&writes, `{"who": %q, "day": %d, "n": %d, "a,b": 2}`, who, day, 100*len(who)+day)
			}
			fmt.Fprintf(&export, "%d,%d\n", 400+day, day)
		}
		usage.Write(writes.String())
		usage.Update()

		first := usage.Get("/rows?key=acme&limit=2&columns=n")
		assert.Equal(t, `[{"n":400},{"n":401}]`, first.Get("rows").Raw)
		second := usage.Get("/rows?key=acme&limit=1&cursor=" + first.Get("next").String())
		assert.Equal(t, `[{"n":402,"day":2,"who":"acme","a,b":2}]`, second.Get("rows").Raw)
		assert.Equal(t, export.String(), usage.Get("/rows?key=acme&format=csv&columns=n,day").Body)
		assert.JSONEq(t, `{"rows": [], "next": null}`, usage.Get("/rows?key=acm").Body)

		usage.Write(`{"who": "acme", "day": 7, "n": 1, "a,b": 5}`)
		columns := "columns=" + url.QueryEscape(`"a,b",n`)
		assert.Equal(t, `[{"a,b":2,"n":407}]`, usage.Get("/rows?key=acme&key=7&"+columns).Get("rows").Raw)
		assert.Equal(t, `[{"a,b":3.5,"n":408}]`, usage.Get("/rows?key=acme&key=7&pending=true&"+columns).Get("rows").Raw)
		assert.Equal(t, `[{"a,b":5,"n":1}]`, usage.Get("/merged?"+columns).Get("rows").Raw)

		for _, query := range []string{
			"key=acme&pending=true", "key=acme&key=1&key=1", "columns=nope", "columns=n,n", "columns=n,", "columns=%22n",
			"columns=%22a,b_state%22", "format=csv&columns=nope",
		} {
			usage.Do(http.StatusUnprocessableEntity, http.MethodGet, "/rows?"+query, "")
		}
	})
}

func TestRowsAfterAValueOfTheKey(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		usage := in.Start().Declare("usage", `{"key": ["who", "day"], "columns": [
			{"name": "day", "type": "int"}, {"name": "who", "type": "text"}]}`)
		for _, who := range []string{"abel", "acme", "zeta"} {
			usage.Write(fmt.Sprintf(`{"who": %q, "day": -1} {"who": %[1]q, "day": 2}`, who))
		}
		usage.Update()

		for query, want := range map[string]string{
			"after=ac":          "acme,-1\nacme,2\nzeta,-1\nzeta,2\n",
			"after=acme":        "zeta,-1\nzeta,2\n",
			"after=zz":          "",
			"key=acme&after=-1": "acme,2\n",
		} {
			assert.Equal(t, "who,day\n"+want, usage.Get("/rows?format=csv&columns=who,day&"+query).Body, query)
		}
		next := usage.Get("/rows?after=ac&limit=1").Get("next").String()
		assert.Equal(t, `[{"day":2,"who":"acme"}]`, usage.Get("/rows?after=ac&limit=1&cursor="+next).Get("rows").Raw)

		for _, query := range []string{"key=acme&after=x", "key=acme&key=2&after=3", "key=acme&key=2&after=3&pending=true"} {
			usage.Do(http.StatusUnprocessableEntity, http.MethodGet, "/rows?"+query, "")
		}
	})
}
