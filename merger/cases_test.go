package merger_test

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"mergeq/merger"
	"mergeq/table"
	"mergeq/test/casefile"
)

// TestCases runs the text files in testdata, whose README gives their commands.
func TestCases(t *testing.T) {
	for _, c := range casefile.Read(t, "testdata") {
		t.Run(c.Name+"/at once", func(t *testing.T) { (&player{t: t}).play(c) })
		t.Run(c.Name+"/one by one", func(t *testing.T) { (&player{t: t, oneByOne: true}).play(c) })
	}
}

// now is when every write is sent.
var now = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

// A player runs one case. It stands in for the queue and the database.
type player struct {
	t *testing.T
	// oneByOne gives each write a batch of its own.
	oneByOne bool
	// place is that of the current step.
	place string

	table  *table.Table
	queued []table.Write
	// refusal is why the last request was not queued, or nil.
	refusal error

	// rows and tombstones are by canonical key. A table without a key has its rows in appended.
	rows       map[string]table.Row
	tombstones map[string]merger.Tombstone
	appended   []table.Row
	rejects    []reject
}

type reject struct{ write, reason string }

// A report is the part of an update's answer that a case can check.
type report struct {
	Writes   int             `json:"writes"`
	Ignored  int             `json:"ignored"`
	Rejected int             `json:"rejected"`
	Rows     table.RowCounts `json:"rows"`
}

func (p *player) play(c casefile.Case) {
	for i, step := range c.Steps {
		p.place = step.Place
		switch step.Command {
		case "declare":
			p.declare(step.Text)
		case "write":
			p.refusal = p.write(step.Text)
			if !c.MustFail(i) {
				require.NoError(p.t, p.refusal, p.place)
			}
		case "fails":
			require.ErrorContains(p.t, p.refusal, strings.TrimPrefix(step.Text, "422 "), p.place)
		case "update":
			p.update(step.Text)
		case "rows":
			p.checkRows(step.Text)
		case "rejects":
			p.checkRejects(step.Text)
		default:
			p.t.Fatalf("%s: %q is unknown, or needs a database", p.place, step.Command)
		}
	}
}

// declare binds a definition to a table of just its columns, with no defaults or limits.
func (p *player) declare(text string) {
	d := table.Definition{Name: "t"}
	require.NoError(p.t, json.Unmarshal([]byte(text), &d), p.place)
	require.NoError(p.t, d.Normalize(), p.place)
	shape := &table.Shape{PrimaryKey: d.Key, Unique: [][]string{d.Key}}
	for _, c := range merger.Rules.WithStateColumns(&d).Columns {
		shape.Fields = append(shape.Fields, table.Field{Name: c.Name, Type: c.Type, SQL: string(c.Type)})
	}
	bound, err := merger.Bind(d, shape)
	require.NoError(p.t, err, p.place)
	p.table = bound
	p.rows = map[string]table.Row{}
	p.tombstones = map[string]merger.Tombstone{}
}

// write queues all the writes of a request, or none.
func (p *player) write(body string) error {
	decoder := p.table.NewDecoder()
	defer decoder.Release()
	decoder.Incoming = true
	decoder.Start([]byte(body), now)
	var memory table.Memory
	var writes []table.Write
	for {
		var w table.Write
		err := decoder.Next(&w, &memory)
		if errors.Is(err, io.EOF) {
			p.queued = append(p.queued, writes...)
			return nil
		}
		if err != nil {
			return err
		}
		writes = append(writes, w)
	}
}

func (p *player) update(wantJSON string) {
	writes := p.queued
	p.queued = nil
	if p.oneByOne {
		for one := range slices.Chunk(writes, 1) {
			p.applyBatch(one)
		}
		return
	}
	got := p.applyBatch(writes)
	if wantJSON == "" {
		return
	}
	want := got // Whatever the case leaves out is taken to be right.
	decoder := json.NewDecoder(strings.NewReader(wantJSON))
	decoder.DisallowUnknownFields()
	require.NoError(p.t, decoder.Decode(&want), p.place)
	require.Equal(p.t, want, got, p.place)
}

// applyBatch loads, folds and stores, as an update does.
func (p *player) applyBatch(writes []table.Write) report {
	r := report{Writes: len(writes)}
	batch := merger.NewBatch(p.table)
	for i := range writes {
		w := &writes[i]
		row := batch.Row(w)
		if !row.LoadStarted() && !merger.Overwrites(p.table, w) {
			p.load(batch, row)
		}
		applied, err := batch.Fold(row, w, now)
		switch {
		case err != nil:
			r.Rejected++
			p.rejects = append(p.rejects, reject{write: w.Text, reason: err.Error()})
		case !applied:
			r.Ignored++
		}
	}
	r.Rows = p.store(batch.Changes())
	maps.Insert(p.tombstones, batch.Tombstones())
	return r
}

// load gives a row only the columns that its rules say they need.
func (p *player) load(batch *merger.Batch, row *merger.Row) {
	row.StartLoad()
	if tombstone, ok := p.tombstones[row.Key]; ok {
		row.Tombstone = &merger.Tombstone{Version: tombstone.Version, At: tombstone.At}
	}
	stored, ok := p.rows[row.Key]
	if !ok {
		return
	}
	for i := range p.table.Open {
		if p.table.Open[i].NeedsStored() {
			row.Values[i] = stored[i]
		}
	}
	batch.Loaded(row)
}

func (p *player) store(changes table.Changes) table.RowCounts {
	var counts table.RowCounts
	for _, row := range changes.Deleted {
		require.Contains(p.t, p.rows, p.keyOf(row), p.place)
		delete(p.rows, p.keyOf(row))
		counts.Deleted++
	}
	for _, row := range changes.Changed {
		require.Contains(p.t, p.rows, p.keyOf(row), p.place)
	}
	for _, row := range changes.Inserted {
		require.NotContains(p.t, p.rows, p.keyOf(row), p.place)
	}
	for _, row := range slices.Concat(changes.Changed, changes.Upserted, changes.Inserted) {
		stored, exists := p.rows[p.keyOf(row)]
		if exists {
			counts.Changed++
		} else {
			stored = p.insert(p.keyOf(row))
			counts.Inserted++
		}
		p.setColumns(stored, row)
	}
	return counts
}

// insert adds a row of initial values, as package database does when a blind update finds no row.
func (p *player) insert(key string) table.Row {
	row := p.table.WithInitial(make(table.Row, len(p.table.Open)))
	if key == "" {
		p.appended = append(p.appended, row)
	} else {
		p.rows[key] = row
	}
	return row
}

// setColumns takes each value through text, so that only what a database would keep of it survives.
func (p *player) setColumns(stored, changed table.Row) {
	for i, value := range changed {
		c := &p.table.Open[i]
		switch value.State {
		case table.Present:
			stored[i] = c.Stored(c.Format(value))
		case table.Null:
			stored[i] = table.NullValue
		}
	}
}

func (p *player) keyOf(row table.Row) string {
	var parts []string
	for _, column := range p.table.KeyColumns {
		parts = append(parts, p.table.Open[column].Format(row[column]))
	}
	_, key, err := p.table.ParseKey(parts)
	require.NoError(p.t, err, p.place)
	return key
}

func (p *player) checkRows(text string) {
	rows := slices.Clone(p.appended)
	for _, key := range slices.Sorted(maps.Keys(p.rows)) {
		rows = append(rows, p.rows[key])
	}
	var want, got []any
	for line := range strings.Lines(text) {
		want = append(want, p.decode(line))
	}
	for _, row := range rows {
		got = append(got, p.decode(string(p.table.AppendRow(nil, row))))
	}
	require.Equal(p.t, want, got, p.place)
}

func (p *player) checkRejects(text string) {
	want := slices.Collect(strings.Lines(text))
	require.Len(p.t, p.rejects, len(want), p.place)
	for i, line := range want {
		write, reason, _ := strings.Cut(strings.TrimSpace(line), " => ")
		require.Equal(p.t, p.decode(write), p.decode(p.rejects[i].write), p.place)
		require.Contains(p.t, strings.ToLower(p.rejects[i].reason), reason, p.place)
	}
}

// decode reads JSON, and keeps each number as it is written.
func (p *player) decode(text string) any {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	require.NoError(p.t, decoder.Decode(&value), p.place)
	return value
}
