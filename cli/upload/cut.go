package upload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"mergeq/input/jsonseq"
	"mergeq/input/sheet"
	"mergeq/service/intake"
)

// A cutting is a batch, and what follows it: more, the end of the input, or an error.
type cutting struct {
	batch
	last bool
	err  error
}

// cut works a batch ahead, so that reading overlaps sending. The channel closes early if ctx ends.
func cut(ctx context.Context, input *decoded) <-chan cutting {
	cuttings := make(chan cutting)
	go func() {
		defer close(cuttings)
		k := knife{input: input, spool: newSpool(ctx, input), pending: batch{line: 1}}
		for c := (cutting{}); !c.last; {
			c = k.next(ctx)
			select {
			case cuttings <- c:
			case <-ctx.Done():
				return
			}
		}
	}()
	return cuttings
}

// A knife cuts pieces of input, which end anywhere, into batches.
type knife struct {
	jsonseq.Cutter
	input *decoded
	spool *spool
	// pending is the beginning of a write.
	pending batch
}

func (k *knife) next(ctx context.Context) cutting {
	piece := k.spool.take(ctx)
	text := bytes.Join([][]byte{k.pending.text, piece.data}, nil)
	k.spool.recycle(piece.data)
	whole, syntaxErr := k.Cut(text)
	c := cutting{batch: batch{text[:whole], k.pending.line}, last: true}
	k.pending = batch{text[whole:], c.line + jsonseq.LineBreaks(c.text)}
	switch {
	case !errors.Is(syntaxErr, jsonseq.ErrIncomplete):
		c.err = k.input.blame(k.pending, syntaxErr.Error())
	case piece.err != nil:
		c.err = k.end(piece.err)
	case len(k.pending.text) > intake.MaxBody:
		c.err = k.input.blame(k.pending, fmt.Sprintf("the write is larger than %d MiB", intake.MaxBody>>20))
	default:
		c.last = false
	}
	return c
}

// end judges what is left when the input has no more to give.
func (k *knife) end(err error) error {
	switch bad, isRow := errors.AsType[*sheet.Error](err); {
	case isRow:
		return &BadWrite{k.input.name, bad.Line, bad.Detail()}
	case errors.Is(err, context.Canceled):
		return err
	case !errors.Is(err, io.EOF):
		return k.input.blame(k.pending, err.Error())
	case k.InArray() || !k.pending.isEmpty():
		return k.input.blame(k.pending, jsonseq.ErrIncomplete.Error())
	}
	return nil
}

func (d *decoded) blame(b batch, reason string) error {
	return &BadWrite{d.name, b.firstLine(), reason}
}
