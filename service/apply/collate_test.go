package apply

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/dedup"
	"mergeq/table"
)

// collatedKey makes the key of a counterTable text, under a collation that a fakeCollator knows.
func collatedKey(_ *table.Definition, s *table.Shape) {
	s.Fields[columnK] = table.Field{
		Name: "k", Type: table.Text, Folding: table.FoldCollated,
		Collation: table.Collation{Name: "fake", FoldsASCII: true, IgnoresTrailingSpaces: true},
	}
}

// A fakeCollator ignores case, trailing spaces and the accent of é. It is also an empty table, which keeps what is inserted.
type fakeCollator struct {
	nowhere
	err error
	// asked holds the texts of each call.
	asked [][]string
	// inserted holds n, by the key as it is spelled.
	inserted map[string]int64
}

func (f *fakeCollator) CollationKeys(_ context.Context, _ string, texts []string) ([]string, error) {
	var keys, asked []string
	for _, text := range texts {
		keys = append(keys, strings.ReplaceAll(strings.ToLower(strings.TrimRight(text, " ")), "é", "e"))
		asked = append(asked, strings.Clone(text))
	}
	f.asked = append(f.asked, asked)
	return keys, f.err
}

func (f *fakeCollator) Store(_ context.Context, _ *table.Table, changes table.Changes) (table.RowCounts, error) {
	f.inserted = map[string]int64{}
	for _, row := range changes.Inserted {
		f.inserted[row[columnK].S] = row[columnN].N
	}
	return changes.Counts(), nil
}

func (f *fakeCollator) run(t *testing.T, job Job) error {
	_, err := Run(t.Context(), Database{Rows: f, Ledger: f, Collator: f}, job)
	return err
}

func TestEqualSpellingsAreOneRowUnderTheFirst(t *testing.T) {
	db := new(fakeCollator)
	require.NoError(t, db.run(t, jobOf(counterTable(t, collatedKey), recordsOf(
		`{"k":"Café ","n":1} {"k":"CAFE","n":2} {"k":"café","n":4} {"k":"café","n":8} {"k":"éa","n":"invalid"} {"n":1}`,
		`{"k":"é","n":1} {"$op":"delete","k":"E"} {"k":"É","n":2} {"k":"e ","n":4}`,
	))))
	assert.Equal(t, map[string]int64{"Café ": 15, "É": 6}, db.inserted) //nolint:gocritic // The space is part of the spelling.
	assert.Equal(t, [][]string{{"Café ", "café", "é", "É"}}, db.asked, "one call, with each text once, and none that is ASCII")
}

func TestASCIIKeysCostNoCall(t *testing.T) {
	db := new(fakeCollator)
	require.NoError(t, db.run(t, jobOf(counterTable(t, collatedKey), recordsOf(`{"k":"Ab","n":1} {"k":"aB  ","n":2} {"k":" ab","n":4}`))))
	assert.Equal(t, map[string]int64{"Ab": 3, " ab": 4}, db.inserted) //nolint:gocritic // A leading space makes another key.
	assert.Empty(t, db.asked)
}

func TestOnlyKeyTakesEverySpellingOfItsRow(t *testing.T) {
	db := new(fakeCollator)
	job := jobOf(counterTable(t, collatedKey), recordsOf(`{"k":"É","n":1} {"k":"éé","n":2} {"k":"E","n":4} {"k":"f","n":8}`))
	job.OnlyKey = "e\x00"
	require.NoError(t, db.run(t, job))
	assert.Equal(t, map[string]int64{"É": 5}, db.inserted)
}

func TestARememberedDeleteHoldsOffOtherSpellings(t *testing.T) {
	rows, ledger := new(fakeCollator), newFakeDatabase()
	bound := counterTable(t, collatedKey, versioned)
	for _, text := range []string{`{"$op":"delete","k":"É","v":5}`, `{"k":"e","n":1,"v":4} {"k":"é ","n":2,"v":4} {"k":"E","n":4,"v":6}`} {
		_, err := Run(t.Context(), Database{Rows: rows, Ledger: ledger, Collator: rows}, jobOf(bound, recordsOf(text)))
		require.NoError(t, err)
	}
	assert.Equal(t, map[string]int64{"E": 4}, rows.inserted)
}

func TestSiftGivesCanonicalKeys(t *testing.T) {
	var keys []string
	job := jobOf(counterTable(t, collatedKey), recordsOf(`{"k":"É","n":1} {"k":"E","n":1}`))
	_, err := Sift(t.Context(), new(fakeCollator), new(dedup.Session), job, func(writes []Sifted) error {
		for _, w := range writes {
			keys = append(keys, strings.Clone(w.Key))
		}
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"e\x00", "e\x00"}, keys)
}

func TestAFailedCollationFailsTheJob(t *testing.T) {
	db := &fakeCollator{err: errors.New("the connection is lost")}
	require.ErrorIs(t, db.run(t, jobOf(counterTable(t, collatedKey), recordsOf(`{"k":"é","n":1}`))), db.err)
	assert.Empty(t, db.inserted)
}

func TestAJobThatFailsWhileCollatingReportsItsWrites(t *testing.T) {
	db := &fakeCollator{err: ErrTooLong}
	job := jobOf(counterTable(t, collatedKey), recordsOf(`{"k":"é","n":1} {"k":"éa","n":1}`))
	result, err := Run(t.Context(), Database{Rows: db, Ledger: db, Collator: db}, job)
	require.ErrorIs(t, err, ErrTooLong)
	assert.Equal(t, 2, result.Attempted, "the next batch is sized by it")
}
