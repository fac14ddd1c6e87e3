package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"mergeq/database/standardsql"
	"mergeq/table"
)

// A statement passes a set of rows as one array parameter for each column. Its SQL
// calls the user's table "t", and the rows "v". Each method that passes something
// returns an expression for it, and source then gives the subquery that has them all.
type statement struct {
	table  *table.Table
	rows   []table.Row
	params []param
	// outputs is the select list of "v".
	outputs []string
	// states names the parameter that says which columns each row has, once it is passed.
	states string
	// schemas are added to the search path of a query.
	schemas []string
	// avoidSort makes a query take its order from an index, if one has it.
	avoidSort bool
}

// A param is an array with an item for each row. item is called once for each row, in order.
type param struct {
	codec codec
	item  func(table.Row) table.Value
}

// array adds a parameter with a value for each row, and returns its name in "v".
func (st *statement) array(c codec, item func(table.Row) table.Value) string {
	st.params = append(st.params, param{codec: c, item: item})
	// In the select list, unlike in FROM, the arrays are walked in step and never spooled.
	// The subquery hides their length. Knowing it, the planner scans the whole table for
	// each few thousand keys, though they are sorted and the index is far cheaper.
	// The name is one that no column in a table's filter is likely to have.
	st.outputs = append(st.outputs, fmt.Sprintf(`unnest((SELECT $%d)) AS "$%[1]d"`, len(st.params)))
	return fmt.Sprintf(`v."$%d"`, len(st.params))
}

// column passes one column of the rows. The cast has no length, because a cast would cut
// a long value silently where an assignment refuses it.
func (st *statement) column(index int) string {
	f := &st.table.Open[index].Field
	return st.array(codecFor(f), func(row table.Row) table.Value { return row[index] }) + "::" + f.SQL
}

// has returns the condition that a row has a column. All columns share one parameter, a byte
// for each, because a select list has no room for two entries a column.
func (st *statement) has(index int) string {
	if st.states == "" {
		// The item and the codec share one buffer, so that no row needs an allocation.
		states := make([]byte, len(st.table.Open))
		c := codecs["bytea"]
		c.encode = func(out []byte, _ table.Value) []byte { return append(out, states...) }
		st.states = st.array(c, func(row table.Row) table.Value {
			for i := range states {
				states[i] = byte(row[i].State)
			}
			return table.S("")
		})
	}
	return fmt.Sprintf("get_byte(%s, %d) <> %d", st.states, index, table.Absent)
}

// matchKey passes the rows' keys, and returns the condition that joins them to the table.
func (st *statement) matchKey() string {
	var conditions []string
	for _, index := range st.table.KeyColumns {
		f := &st.table.Open[index].Field
		conditions = append(conditions, "t."+standardsql.Quote(f.Name)+" "+equals(f)+" "+st.column(index))
	}
	return strings.Join(conditions, " AND ") + standardsql.AndFilter(st.table)
}

// equals returns the type's own operator. Outside the search path, a bare one would silently compare as text.
func equals(f *table.Field) string {
	if f.OperatorSchema == "" {
		return "="
	}
	return "OPERATOR(" + standardsql.Quote(f.OperatorSchema) + ".=)"
}

// relation names the rows among which the key is unique. Those of tables that inherit are not among them.
func relation(t *table.Table) string {
	if t.Shape.Inheritable && len(t.Key) > 0 {
		return "ONLY " + t.Shape.QuotedName
	}
	return t.Shape.QuotedName
}

// source is the rows as the subquery "v". Call it after passing every column.
func (st *statement) source() string { return "(SELECT " + strings.Join(st.outputs, ", ") + ") v" }

// rowIndex passes each row's index.
func (st *statement) rowIndex() string {
	i := int64(-1)
	return st.array(codecs["integer"], func(table.Row) table.Value {
		i++
		return table.N(i)
	})
}

// encodeRows is how many rows are encoded at a time: few enough to stay in the CPU's cache.
const encodeRows = 64

// encode returns the parameters as binary arrays, with their types. It goes through the rows
// once, a few at a time, since reaching them in memory costs more than encoding them.
func (st *statement) encode() (arrays [][]byte, oids []uint32) {
	for _, p := range st.params {
		arrays = append(arrays, startArray(p.codec.oid, len(st.rows)))
		oids = append(oids, p.codec.arrayOID)
	}
	for rows := range slices.Chunk(st.rows, encodeRows) {
		for i, p := range st.params {
			array := arrays[i]
			for _, row := range rows {
				array = p.codec.appendValue(array, p.item(row))
			}
			arrays[i] = array
		}
	}
	return arrays, oids
}

// startArray returns the header of a binary array, with room for items of eight bytes.
func startArray(itemOID uint32, length int) []byte {
	const dimensions, hasNulls, lowerBound = 1, 1, 1
	const headerBytes, itemBytes = 20, 4 + 8
	array := make([]byte, 0, headerBytes+itemBytes*length)
	for _, n := range []uint32{dimensions, hasNulls, itemOID, uint32(length), lowerBound} {
		array = bigEndian.AppendUint32(array, n)
	}
	return array
}

// binaryFormat asks for the binary format in all parameters, or in all columns of a result.
var binaryFormat = []int16{1}

// run executes SQL with the statement's parameters, and returns how many rows it changed.
// It passes each row of the result to visit, which must not keep the values.
func (s *session) run(ctx context.Context, st *statement, sql string, visit func([][]byte)) (int64, error) {
	arrays, oids := st.encode()
	var count int64
	err := s.withProtocol(func(conn *pgconn.PgConn) error {
		result := conn.ExecParams(ctx, sql, arrays, oids, binaryFormat, binaryFormat)
		for result.NextRow() {
			visit(result.Values())
		}
		tag, err := result.Close()
		count = tag.RowsAffected()
		return err
	})
	return count, err
}

// query does what run does, for a SELECT of a reader's columns. Values that travel as text are formatted the same
// whatever the database's settings, inside a transaction or not. They are read in UTC, and a
// transaction then gets its own time zone back, for the table's defaults and triggers.
func (s *session) query(ctx context.Context, st *statement, r *reader, sql string, visit func([][]byte)) error {
	if !r.readsText && len(st.schemas) == 0 && !st.avoidSort {
		_, err := s.run(ctx, st, sql, visit)
		return err
	}
	arrays, oids := st.encode()
	return s.withProtocol(func(conn *pgconn.PgConn) error {
		// A pipeline is one round trip. Outside a transaction it is also one transaction, which a pooler keeps together.
		var pipeline pgconn.Batch
		pipeline.ExecParams(st.querySettings(), nil, nil, nil, nil)
		pipeline.ExecParams(sql, arrays, oids, binaryFormat, binaryFormat)
		if conn.TxStatus() != txIdle {
			zone := quoteLiteral(conn.ParameterStatus("TimeZone"))
			pipeline.ExecParams("SELECT set_config('TimeZone', "+zone+", true)", nil, nil, nil, nil)
			if st.avoidSort {
				pipeline.ExecParams("SET LOCAL enable_sort TO DEFAULT", nil, nil, nil, nil)
			}
		}
		const queryPlace = 1 // Of the pipeline's results, only the second has the table's rows.
		results := conn.ExecBatch(ctx, &pipeline)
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

// querySettings returns the SQL that applies the settings for a query, until its transaction ends.
func (st *statement) querySettings() string {
	settings := pinFormats + ", set_config('TimeZone', 'UTC', true)" + extendSearchPath(st.schemas)
	if st.avoidSort {
		// With sorts off, one that cannot be avoided looks so costly that the server would compile the query. So JIT is off too.
		settings += ", set_config('enable_sort', 'off', true), set_config('jit', 'off', true)"
	}
	return settings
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

// A reader selects columns and decodes them.
type reader struct {
	columns []int
	codecs  []codec
	// list is the columns' expressions, each after a comma.
	list string
	// readsText is set if any column travels as text whose format depends on the database's settings.
	readsText bool
}

func newReader(t *table.Table, columns []int) reader {
	r := reader{columns: columns}
	for _, index := range columns {
		f := &t.Open[index].Field
		r.codecs = append(r.codecs, codecFor(f))
		r.list += ", " + selectColumn(f)
		if f.Opaque || f.Element != nil {
			r.readsText = true
		}
	}
	return r
}

func (r *reader) read(row table.Row, values [][]byte) {
	for i, index := range r.columns {
		row[index] = r.codecs[i].read(values[i])
	}
}
