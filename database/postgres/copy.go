package postgres

import (
	"bytes"
	"context"
	"io"

	"github.com/jackc/pgx/v5/pgconn"

	"mergeq/table"
)

const (
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
)

// copyData reads as rows in COPY's binary format. It encodes them as they are sent,
// while the database stores those before.
type copyData struct {
	rows    []table.Row
	columns []int
	codecs  []codec
	pending bytes.Buffer
}

func newCopyData(t *table.Table, columns []int, rows []table.Row) *copyData {
	d := &copyData{rows: rows, columns: columns, codecs: newReader(t, columns).codecs}
	d.pending.WriteString(copyHeader)
	return d
}

func (d *copyData) Read(to []byte) (int, error) {
	for d.pending.Len() < len(to) && len(d.rows) > 0 {
		n := min(encodeRows, len(d.rows))
		d.pending.Write(d.appendRows(d.pending.AvailableBuffer(), d.rows[:n]))
		if d.rows = d.rows[n:]; len(d.rows) == 0 {
			d.pending.WriteString(copyTrailer)
		}
	}
	return d.pending.Read(to)
}

func (d *copyData) appendRows(out []byte, rows []table.Row) []byte {
	for _, row := range rows {
		out = order.AppendUint16(out, uint16(len(d.columns)))
		for i, index := range d.columns {
			out = d.codecs[i].appendValue(out, row[index])
		}
	}
	return out
}

func (s *session) copy(ctx context.Context, into string, data io.Reader) (count int64, err error) {
	err = s.wire(func(conn *pgconn.PgConn) error {
		tag, err := conn.CopyFrom(ctx, data, "COPY "+into+" FROM STDIN (FORMAT binary)")
		count = tag.RowsAffected()
		return err
	})
	return count, err
}
