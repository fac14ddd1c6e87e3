package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"mergeq/database/standardsql"
	"mergeq/table"
)

// maxParameters is where longer statements stop being faster.
const maxParameters = 512

// A statement passes rows as a VALUES list. Its SQL calls the user's table "t", and the rows "v".
type statement struct {
	table *table.Table
	// parameters give each value of the row at an index.
	parameters []func(i int) any
	rows       []table.Row
}

// pass adds a value to each row, and returns its name in "v".
func (st *statement) pass(value func(i int) any) string {
	st.parameters = append(st.parameters, value)
	return "v.column" + strconv.Itoa(len(st.parameters))
}

// column passes one column of the rows.
func (st *statement) column(index int) string {
	f := &st.table.Open[index].Field
	return st.pass(func(i int) any { return encode(f, st.rows[i][index]) })
}

// matchKey passes the rows' keys, and returns the condition that joins them to the table.
func (st *statement) matchKey() string {
	var conditions []string
	for _, index := range st.table.KeyColumns {
		conditions = append(conditions, keyColumn(&st.table.Open[index].Field)+" = "+st.column(index))
	}
	return strings.Join(conditions, " AND ") + standardsql.AndFilter(st.table)
}

// A frame is the SQL on either side of a statement's VALUES list.
type frame struct{ before, after string }

// A runFunc runs a prepared statement once. It must not keep args.
type runFunc func(prepared driver.Stmt, args []driver.NamedValue) error

// inChunks calls run for as many rows at a time as maxParameters allows.
// It works below database/sql, whose checks would double the cost.
func (s *session) inChunks(ctx context.Context, st *statement, sql frame, run runFunc) error {
	width := len(st.parameters)
	tuple := "(" + strings.Repeat("?, ", width-1) + "?)"
	start := 0
	for start < len(st.rows) {
		// The full chunks share one prepared statement, and the remainder has another.
		left := len(st.rows) - start
		size := min(max(maxParameters/width, 1), left)
		values := "VALUES " + strings.Join(slices.Repeat([]string{tuple}, size), ", ")
		err := s.withPrepared(sql.before+values+sql.after, func(prepared driver.Stmt) error {
			args := make([]driver.NamedValue, size*width)
			for range left / size {
				st.bind(args, start)
				start += size
				if err := errors.Join(run(prepared, args), ctx.Err()); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// bind fills args with the values of the rows from first on.
func (st *statement) bind(args []driver.NamedValue, first int) {
	width := len(st.parameters)
	for i := range args {
		args[i] = driver.NamedValue{Ordinal: i + 1, Value: st.parameters[i%width](first + i/width)}
	}
}

// execute runs a statement, and returns how many rows it changed.
func (s *session) execute(ctx context.Context, e effect, st *statement, sql frame) (int64, error) {
	// The driver spends a goroutine on each call that can be cancelled. That pays only if
	// a trigger or a cascade can make the call long, and if it has several rows.
	execCtx := context.Background()
	mayBeLong := len(s.engine.schema.triggers) > 0 || e.deletes
	if mayBeLong && len(st.rows) > 1 {
		execCtx = ctx
	}
	var total int64
	err := s.inChunks(ctx, st, sql, func(prepared driver.Stmt, args []driver.NamedValue) error {
		result, err := prepared.(driver.StmtExecContext).ExecContext(execCtx, args)
		if err != nil {
			return err
		}
		count, err := result.RowsAffected()
		total += count
		return err
	})
	return total, err
}

// queryRaw passes each row of a query's result to visit, until that returns false or ctx ends.
func (s *session) queryRaw(ctx context.Context, sql string, args []driver.NamedValue, visit func([]driver.Value) bool) error {
	return classify(s.withPrepared(sql, func(prepared driver.Stmt) error {
		return errors.Join(visitRows(ctx, prepared, args, visit), ctx.Err())
	}))
}

// withPrepared runs fn with a statement of the driver's own.
func (s *session) withPrepared(sql string, fn func(driver.Stmt) error) error {
	return s.Raw(func(conn any) error {
		prepared, err := conn.(driver.Conn).Prepare(sql)
		if err != nil {
			return err
		}
		err = fn(prepared)
		return errors.Join(err, prepared.Close())
	})
}

// visitRows runs a prepared query, and passes each row to visit, which must not keep the slice.
// It stops with no error if visit returns false or ctx ends. It looks at ctx between rows,
// because the driver would spend a goroutine on each.
func visitRows(ctx context.Context, prepared driver.Stmt, args []driver.NamedValue, visit func([]driver.Value) bool) (err error) {
	rows, err := prepared.(driver.StmtQueryContext).QueryContext(context.Background(), args)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rows.Close()) }()
	values := make([]driver.Value, len(rows.Columns()))
	for {
		err := rows.Next(values)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if !visit(values) || ctx.Err() != nil {
			return nil
		}
	}
}
