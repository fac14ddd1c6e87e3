package mysql

// No value can be longer than max_allowed_packet, not even one that the server
// puts together. So the tail of a long reject is in pieces, which are joined here.

import (
	"context"
	"fmt"
	"strings"

	"mergeq/database/backend"
)

var _ backend.RejectSplitter = (*session)(nil)

// AddRejectTail implements backend.RejectSplitter.
func (s *session) AddRejectTail(ctx context.Context, stream string, id int64, tail string) error {
	insert := s.engine.dialect.expand("INSERT INTO own.reject_tails VALUES (?, ?, ?, ?)")
	for piece := 0; tail != ""; piece++ {
		size := min(len(tail), s.statementBytes())
		if _, err := s.ExecContext(ctx, insert, stream, id, piece, []byte(tail[:size])); err != nil {
			return err
		}
		tail = tail[size:]
	}
	return nil
}

// RejectTail implements backend.RejectSplitter.
func (s *session) RejectTail(ctx context.Context, stream string, id int64) (string, error) {
	const query = "SELECT data FROM own.reject_tails FORCE INDEX (PRIMARY) WHERE table_name = ? AND id = ? ORDER BY piece"
	pieces, err := backend.Collect(ctx, s, backend.ScanValue[string], s.engine.dialect.expand(query), stream, id)
	return strings.Join(pieces, ""), err
}

// PruneRejectTails implements backend.RejectSplitter. A foreign key could do this, but to create one takes another right.
// The orphans are found first, since a DELETE would lock the rejects that it looks at.
func (s *session) PruneRejectTails(ctx context.Context, stream string) error {
	const query = `SELECT t.id FROM own.reject_tails t LEFT JOIN own.rejects r ON r.table_name = t.table_name AND r.id = t.id
		WHERE t.table_name = ? AND t.piece = 0 AND r.id IS NULL`
	orphans, err := backend.Collect(ctx, s, backend.ScanValue[int64], s.engine.dialect.expand(query), stream)
	if err != nil {
		return err
	}
	for _, id := range orphans {
		remove := s.engine.dialect.deleteFrom("reject_tails", "table_name = ? AND id = ?", stream, id)
		if _, err := s.ExecContext(ctx, remove.SQL, remove.Args...); err != nil {
			return err
		}
	}
	return nil
}

// wholeWriteLength returns the expression for the length of the open reject "r" with its tail. Only a full head can have one.
func wholeWriteLength() string {
	const head = "length(r.`write`)"
	const tail = "SELECT coalesce(sum(length(data)), 0) FROM own.reject_tails t WHERE t.table_name = r.table_name AND t.id = r.id"
	return fmt.Sprintf("%s + if(%[1]s = %d, (%s), 0)", head, backend.RejectHeadBytes, tail)
}
