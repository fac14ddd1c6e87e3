package clients

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// storedRows reads the table straight from the database.
func storedRows(t *testing.T, db *sql.DB) []row {
	result, err := db.QueryContext(t.Context(), `SELECT k, n, CAST(seqs AS text), CAST(big AS text), CAST(amount AS text) FROM t`)
	require.NoError(t, err)
	defer result.Close()
	var rows []row
	for result.Next() {
		var r row
		var seqs []byte
		require.NoError(t, result.Scan(&r.K, &r.N, &seqs, &r.Big, &r.Amount))
		require.NoError(t, json.Unmarshal(seqs, &r.Seqs))
		rows = append(rows, r)
	}
	require.NoError(t, result.Err())
	return rows
}

// auditRows returns the first way in which some rows differ from those that are wanted.
func auditRows(want map[string]row, got []row) error {
	seen := map[string]bool{}
	for _, r := range got {
		if seen[r.K] {
			return fmt.Errorf("row %q comes twice", r.K)
		}
		seen[r.K] = true
		if err := auditRow(want[r.K], r); err != nil {
			return fmt.Errorf("row %q: %w", r.K, err)
		}
	}
	if len(got) != len(want) {
		return fmt.Errorf("there are %d rows, and should be %d", len(got), len(want))
	}
	return nil
}

func auditRow(want, got row) error {
	counts := map[int]int{}
	for _, seq := range got.Seqs {
		counts[seq]++
	}
	for _, seq := range want.Seqs {
		if counts[seq] != 1 {
			return fmt.Errorf("write %d counts %d times", seq, counts[seq])
		}
	}
	got.Amount = addDecimals(got.Amount) // A database may leave out trailing zeros.
	if !reflect.DeepEqual(want, got) {
		return fmt.Errorf("it is %+v, and should be %+v", got, want)
	}
	return nil
}

// auditReports checks that each bad write was reported once, to its caller if that waited and else to the callback,
// and that no write was called durable while it had yet to be sent again.
func auditReports(t *testing.T, p plan, told events, seen history) {
	assert.ElementsMatch(t, p.seqs(func(s step) bool { return s.Spoil != "" && !s.Wait }), told.seqs("callback"), "the callback")
	assert.ElementsMatch(t, p.seqs(func(s step) bool { return s.Spoil != "" && s.Wait }), told.seqs("raised"), "the waiting callers")
	assert.ElementsMatch(t, p.seqs(func(s step) bool { return s.Spoil == "" && s.Wait }), told.seqs("durable"), "the durable writes")
	assert.Empty(t, slices.Concat(told["unsent"], told["unknown"]), "closing failed")

	spoilt := map[int]string{}
	for _, s := range slices.Concat(p.Lanes...) {
		spoilt[s.Seq] = s.Spoil
	}
	for _, e := range slices.Concat(told["callback"], told["raised"]) {
		assert.False(t, e.Unknown, "writes %v were refused, so their outcome is known", e.Seqs)
		for _, seq := range e.Seqs {
			assert.Contains(t, e.Reason, fmt.Sprintf(`column %q: "spoilt %d" is not a`, spoilt[seq], seq))
		}
	}
	for _, e := range told["durable"] {
		printed, sent := seen.printedAtLastTry[e.Seqs[0]]
		assert.True(t, sent && printed <= e.offset, "write %d was called durable before its last try", e.Seqs[0])
	}
}

// auditReads checks what the driver read through its client.
func auditReads(t *testing.T, p plan, told events) {
	want := p.rows()
	require.Len(t, told["depth"], 2)
	assert.Positive(t, told["depth"][0].Depth, "the depth before the update")
	assert.Zero(t, told["depth"][1].Depth, "the depth after the update")

	require.Len(t, told["pending"], 1)
	assert.NoError(t, auditRow(want[p.PendingKey], told["pending"][0].Row), "the pending row")

	var rows []row
	for _, e := range told["row"] {
		rows = append(rows, e.Row)
	}
	assert.NoError(t, auditRows(want, rows), "the rows that the client read")
}

func TestTheAuditNoticesEachMistake(t *testing.T) {
	p := plan{Lanes: [][]step{{goodStep(0, 0), goodStep(0, 1)}}}
	for name, spoil := range map[string]func(*row){
		"lost":            func(r *row) { r.Seqs = []int{0} },
		"repeated":        func(r *row) { r.Seqs = []int{0, 1, 1} },
		"out of order":    func(r *row) { r.Seqs = []int{1, 0} },
		"bad one applied": func(r *row) { r.Seqs = []int{0, 1, 2} },
		"rounded integer": func(r *row) { r.Big = "9223372036854775807" },
		"rounded decimal": func(r *row) { r.Amount = "2469135780246" },
	} {
		r := p.rows()[key(0, 0)]
		require.NoError(t, auditRows(p.rows(), []row{r}))
		spoil(&r)
		assert.Error(t, auditRows(p.rows(), []row{r}), name)
	}
	assert.Error(t, auditRows(p.rows(), nil), "a missing row")
}
