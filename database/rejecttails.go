package database

// A reject's write can be larger than any value that the database takes. It must be neither
// cut nor left to stop its stream, so a backend.RejectSplitter stores its tail apart from its row.

import (
	"context"
	"fmt"

	"mergeq/database/backend"
)

// maxSplitError bounds the error in a row that holds a head. It leaves room for Reject.row to escape each byte.
const maxSplitError = backend.RejectHeadBytes / 8

// splitReject stores a reject's tail if the database needs that, and returns what goes in its row.
func (s *session) splitReject(ctx context.Context, stream string, r Reject) (Reject, error) {
	splitter, ok := s.Session.(backend.RejectSplitter)
	if !ok {
		return r, nil
	}
	if len(r.Error) > maxSplitError {
		r.Error = r.Error[:maxSplitError] + "…"
	}
	if len(r.Write) <= backend.RejectHeadBytes {
		return r, nil
	}
	if err := splitter.AddRejectTail(ctx, stream, r.ID, r.Write[backend.RejectHeadBytes:]); err != nil {
		return Reject{}, fmt.Errorf("database: store a long reject: %w", err)
	}
	r.Write = r.Write[:backend.RejectHeadBytes]
	return r, nil
}

// joinRejectTails completes open rejects that the same transaction has read from their rows.
func (s *session) joinRejectTails(ctx context.Context, stream string, rejects []Reject) error {
	splitter, ok := s.Session.(backend.RejectSplitter)
	if !ok {
		return nil
	}
	for i := range rejects {
		r := &rejects[i]
		if len(r.Write) != backend.RejectHeadBytes {
			continue
		}
		tail, err := splitter.RejectTail(ctx, stream, r.ID)
		if err != nil {
			return fmt.Errorf("database: read a long reject: %w", err)
		}
		r.Write += tail
	}
	return nil
}

func (s *session) pruneRejectTails(ctx context.Context, stream string) error {
	splitter, ok := s.Session.(backend.RejectSplitter)
	if !ok {
		return nil
	}
	if err := splitter.PruneRejectTails(ctx, stream); err != nil {
		return fmt.Errorf("database: remove long rejects: %w", err)
	}
	return nil
}
