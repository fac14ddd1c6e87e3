package embedded

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// loadTopics reads what the queue keeps in memory.
func (s *store) loadTopics(ctx context.Context) (map[string]*topic, error) {
	rows, err := s.pool.QueryContext(ctx, `
		SELECT topic, log_id, number, id, low, time
		FROM partitions LEFT JOIN topics ON name = topic ORDER BY topic, number`)
	if err != nil {
		return nil, err
	}
	defer rows.Close()

	topics := map[string]*topic{}
	for rows.Next() {
		if err := s.loadPartition(ctx, rows, topics); err != nil {
			return nil, err
		}
	}
	return topics, rows.Err()
}

func (s *store) loadPartition(ctx context.Context, row *sql.Rows, topics map[string]*topic) error {
	var (
		name, logID string
		number      int
	)
	p := newPartition()
	if err := row.Scan(&name, &logID, &number, &p.id, &p.low, &p.time); err != nil {
		return fmt.Errorf("%w: %w", errCorrupt, err)
	}
	if topics[name] == nil {
		topics[name] = &topic{id: logID}
	}
	t := topics[name]
	if number != len(t.partitions) {
		return fmt.Errorf("%w: topic %s has lost partition %d", errCorrupt, name, len(t.partitions))
	}
	if err := s.loadEnd(ctx, p); err != nil {
		return fmt.Errorf("topic %s, partition %d: %w", name, number, err)
	}
	t.partitions = append(t.partitions, p)
	return nil
}

// loadEnd finds where a partition ends. It checks the last batch, because
// a wrong count there would hand out the same offsets twice.
func (s *store) loadEnd(ctx context.Context, p *partition) error {
	last, err := scanBatch(s.pool.QueryRowContext(ctx, selectBatches+`
		WHERE position BETWEEN ? AND ? ORDER BY position DESC LIMIT 1`, p.position(0), p.position(maxOffset)))
	if errors.Is(err, sql.ErrNoRows) {
		p.high = p.low
		return nil
	}
	if err != nil {
		return err
	}
	p.high, p.time = last.end(), last.time
	return nil
}
