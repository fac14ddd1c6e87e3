package postgres

import (
	"context"
	"strings"

	"mergeq/database/standardsql"

	"github.com/jackc/pgx/v5/pgconn"
)

// pinFormats fixes how values are spelled as text, until the transaction ends. It leaves alone
// what the application's defaults and triggers compute with: the time zone, and the order of day
// and month. It also leaves lc_monetary, which says how many decimals a stored amount has.
const pinFormats = `SELECT set_config('DateStyle', 'ISO', true), set_config('IntervalStyle', 'postgres', true),
	set_config('extra_float_digits', '3', true), set_config('bytea_output', 'hex', true),
	set_config('array_nulls', 'on', true), set_config('xmloption', 'content', true)`

// query runs a SELECT of a reader's columns. Values that travel as text are spelled the same
// whatever the database's settings, inside a transaction or not. They are read in UTC, and a
// transaction then gets its own time zone back, for the table's defaults and triggers.
func (s *session) query(ctx context.Context, st *statement, r *reader, sql string, visit func([][]byte)) error {
	if !r.readsText && len(st.schemas) == 0 {
		_, err := s.run(ctx, st, sql, visit)
		return err
	}
	arrays, oids := st.encode()
	return s.wire(func(conn *pgconn.PgConn) error {
		// A batch is one round trip. Outside a transaction it is also one transaction, which a pooler keeps together.
		var batch pgconn.Batch
		batch.ExecParams(pinFormats+", set_config('TimeZone', 'UTC', true)"+extendSearchPath(st.schemas), nil, nil, nil, nil)
		batch.ExecParams(sql, arrays, oids, binaryFormat, binaryFormat)
		inTransaction := conn.TxStatus() != 'I'
		if inTransaction {
			batch.ExecParams("SELECT set_config('TimeZone', "+quoteLiteral(conn.ParameterStatus("TimeZone"))+", true)", nil, nil, nil, nil)
		}
		const queryPlace = 1 // Of the batch's results, only the second has the table's rows.
		results := conn.ExecBatch(ctx, &batch)
		for place := 0; results.NextResult(); place++ {
			result := results.ResultReader()
			for place == queryPlace && result.NextRow() {
				visit(result.Values())
			}
			_, _ = result.Close() // results.Close returns the same error.
		}
		return results.Close()
	})
}

// extendSearchPath returns a select list's item that adds schemas to the search path, or "".
func extendSearchPath(schemas []string) string {
	if len(schemas) == 0 {
		return ""
	}
	path := []string{"nullif(current_setting('search_path'), '')"}
	for _, schema := range schemas {
		path = append(path, quoteLiteral(standardsql.Quote(schema)))
	}
	return ", set_config('search_path', concat_ws(',', " + strings.Join(path, ", ") + "), true)"
}
