package postgres

import (
	"bytes"
	"context"
	"io"

	"github.com/jackc/pgx/v5/pgconn"

	"mergeq/table"
)

// copy inserts rows that are in COPY's binary format, and returns how many. into is the table with its list of columns.
func (s *session) copy(ctx context.Context, into string, data io.Reader) (int64, error) {
	var count int64
	err := s.withProtocol(func(conn *pgconn.PgConn) error {
		tag, err := conn.CopyFrom(ctx, data, "COPY "+into+" FROM STDIN (FORMAT binary)")
		count = tag.RowsAffected()
		return err
	})
	return count, err
}

const (
	// copyHeader is the format's signature, no flags, and no extension.
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
)

// copyData reads as rows in COPY's binary format. It encodes them as they are sent,
// while the database stores those before.
type copyData struct {
	// rows are those that have yet to be encoded, and pending the bytes that have yet to be read.
	rows    []table.Row
	pending bytes.Buffer
	columns []int
	codecs  []codec
}

func newCopyData(t *table.Table, columns []int, rows []table.Row) *copyData {
	d := &copyData{rows: rows, columns: columns}
	for _, index := range columns {
		d.codecs = append(d.codecs, codecFor(&t.Open[index].Field))
	}
	d.pending.WriteString(copyHeader)
	return d
}

func (d *copyData) Read(to []byte) (int, error) {
	for d.pending.Len() < len(to) && len(d.rows) > 0 {
		n := min(encodeRows, len(d.rows))
		d.pending.Write(d.appendRows(d.pending.AvailableBuffer(), d.rows[:n]))
		d.rows = d.rows[n:]
		if len(d.rows) == 0 {
			d.pending.WriteString(copyTrailer)
		}
	}
	return d.pending.Read(to)
}

func (d *copyData) appendRows(out []byte, rows []table.Row) []byte {
	for _, row := range rows {
		out = bigEndian.AppendUint16(out, uint16(len(d.columns)))
		for i, index := range d.columns {
			out = d.codecs[i].appendValue(out, row[index])
		}
	}
	return out
}
