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

// each prepares before + VALUES + after for as many rows at a time as pays, and calls run
// with each part's arguments. It works below database/sql, whose checks would double the cost.
func (s *session) each(ctx context.Context, st *statement, before, after string, run func(driver.Stmt, []driver.NamedValue) error) error {
	width := len(st.parameters)
	tuple := "(" + strings.Repeat("?, ", width-1) + "?)"
	return s.Raw(func(conn any) error {
		for start := 0; start < len(st.rows); {
			size := min(max(maxParameters/width, 1), len(st.rows)-start)
			prepared, err := conn.(driver.Conn).Prepare(before + "VALUES " + strings.Join(slices.Repeat([]string{tuple}, size), ", ") + after)
			if err != nil {
				return err
			}
			args := make([]driver.NamedValue, size*width)
			for ; err == nil && start+size <= len(st.rows); start += size {
				for i := range args {
					args[i] = driver.NamedValue{Ordinal: i + 1, Value: st.parameters[i%width](start + i/width)}
				}
				err = errors.Join(run(prepared, args), ctx.Err())
			}
			if closeErr := prepared.Close(); err != nil || closeErr != nil {
				return errors.Join(err, closeErr)
			}
		}
		return nil
	})
}

// change runs an INSERT or UPDATE, whose first word is verb.
func (s *session) change(ctx context.Context, e effect, st *statement, verb, before, after string) (int64, error) {
	return s.watchDeferred(ctx, e, func() (int64, error) {
		return s.withoutLoss(ctx, e.table, func(clause string) (int64, error) {
			return s.execute(ctx, e, st, verb+clause+before, after)
		})
	})
}

// execute runs a statement, and returns how many rows it changed.
func (s *session) execute(ctx context.Context, e effect, st *statement, before, after string) (total int64, err error) {
	// The driver spends a goroutine on each call that can be cancelled. That pays only if
	// a trigger or a cascade can make the call long, and if it has several rows.
	execCtx := context.Background()
	if (len(s.engine.schema.triggers) > 0 || e.deletes) && len(st.rows) > 1 {
		execCtx = ctx
	}
	err = s.each(ctx, st, before, after, func(prepared driver.Stmt, args []driver.NamedValue) error {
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

// query passes each row of a prepared query's result to visit, until that returns false.
func query(prepared driver.Stmt, args []driver.NamedValue, visit func([]driver.Value) bool) (err error) {
	rows, err := prepared.(driver.StmtQueryContext).QueryContext(context.Background(), args)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rows.Close()) }()
	for values := make([]driver.Value, len(rows.Columns())); ; {
		if err := rows.Next(values); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || !visit(values) {
			return err
		}
	}
}
