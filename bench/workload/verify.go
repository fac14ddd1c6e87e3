package workload

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zeebo/xxh3"
)

// Verify reads the whole table, and fails unless it holds exactly the rows
// that the writes leave when applied one by one.
func (w Workload) Verify(ctx context.Context, db *sql.DB) error {
	missing := w.expected()
	err := w.scan(ctx, db, func(row []byte) error {
		hash := xxh3.Hash(row)
		if _, ok := missing[hash]; !ok {
			return fmt.Errorf("unexpected row %s", row)
		}
		delete(missing, hash)
		return nil
	})
	if err == nil && len(missing) > 0 {
		err = fmt.Errorf("%d rows are missing", len(missing))
	}
	if err != nil {
		return fmt.Errorf("verify table %s: %w", w.Table, err)
	}
	return nil
}

// Rows counts the rows of the final table.
func (w Workload) Rows() int { return len(w.expected()) }

// expected returns the hashes of the final table's rows.
func (w Workload) expected() map[uint64]struct{} {
	hashes := make(map[uint64]struct{}, min(w.keySpace, w.Writes))
	var buffer []byte
	for key, values := range w.merge() {
		if values != nil {
			buffer = w.appendRow(buffer[:0], key, values)
			hashes[xxh3.Hash(buffer)] = struct{}{}
		}
	}
	return hashes
}

// merge returns the final values by key, and nil for a key without a row.
func (w Workload) merge() [][]int64 {
	rows := make([][]int64, w.keySpace)
	values := make([]int64, len(w.Values))
	for write := range w.Writes {
		if w.isBad(write) {
			continue
		}
		w.draw(write, values)
		w.apply(rows, w.keyOf(write), values)
	}
	return rows
}

// apply folds a write's values into the row of its key.
func (w Workload) apply(rows [][]int64, key int, values []int64) {
	if rows[key] == nil {
		rows[key] = slices.Repeat([]int64{absent}, len(values))
	}
	for i, value := range values {
		if value != absent {
			rows[key][i] = w.Values[i].fold(rows[key][i], value)
		}
	}
}

// A Change is a write to a table with a text key, and the row that it leaves.
type Change struct {
	Key string
	// Rank is 0 for the hottest key of a hot workload, 1 for the next, and so on.
	Rank       int
	Write, Row json.RawMessage
}

// Changes returns one for each write from start on.
func (w Workload) Changes(start int) (changes []Change) {
	rows := w.First(start).merge()
	values := make([]int64, len(w.Values))
	for write := start; write < w.Writes; write++ {
		key := w.keyOf(write)
		w.draw(write, values)
		w.apply(rows, key, values)
		changes = append(changes, Change{
			Key: w.keyText(key), Rank: key, Write: w.appendRow(nil, key, values), Row: w.appendRow(nil, key, rows[key]),
		})
	}
	return changes
}

// scan visits each stored row, formatted as appendRow formats it.
func (w Workload) scan(ctx context.Context, db *sql.DB, visit func(row []byte) error) error {
	columns := w.columns()
	rows, err := db.QueryContext(ctx, "SELECT "+strings.Join(names(columns), ", ")+" FROM "+w.Table)
	if err != nil {
		return err
	}
	defer rows.Close()

	var row []byte
	fields := make([]any, len(columns))
	for i, column := range columns {
		fields[i] = &field{column, &row}
	}
	for rows.Next() {
		row = row[:0]
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		if err := visit(enclose(row, 0)); err != nil {
			return err
		}
	}
	return rows.Err()
}

// A field appends its column's stored value, unless null, to a row.
type field struct {
	Column
	row *[]byte
}

func (f *field) Scan(stored any) (err error) {
	if stored == nil {
		return nil
	}
	*f.row, err = f.appendStored(appendName(*f.row, f.Name), stored)
	return err
}

func (c Column) appendStored(out []byte, stored any) ([]byte, error) {
	switch stored := stored.(type) {
	case int64:
		return strconv.AppendInt(out, stored, 10), nil
	case time.Time:
		return appendTime(out, stored), nil
	case []byte:
		return c.appendText(out, string(stored))
	case string:
		return c.appendText(out, stored)
	default:
		return nil, fmt.Errorf("unexpected %T", stored)
	}
}

func (c Column) appendText(out []byte, stored string) ([]byte, error) {
	switch c.Type {
	case "timestamp":
		t, err := parseTime(stored)
		return appendTime(out, t), err
	case "json":
		return appendCanonical(out, stored)
	default:
		return strconv.AppendQuote(out, stored), nil
	}
}

// parseTime reads SQLite's RFC 3339, or a DATETIME of MySQL's, which holds UTC.
func parseTime(stored string) (time.Time, error) {
	if strings.Contains(stored, "T") {
		return time.Parse(time.RFC3339Nano, stored)
	}
	return time.Parse(time.DateTime, stored)
}

// appendCanonical sorts an array as well as an object, as a union's order is that of arrival.
func appendCanonical(out []byte, document string) ([]byte, error) {
	var value any
	if err := json.Unmarshal([]byte(document), &value); err != nil {
		return nil, err
	}
	if items, ok := value.([]any); ok {
		slices.SortFunc(items, func(a, b any) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	}
	canonical, err := json.Marshal(value)
	return append(out, canonical...), err
}
