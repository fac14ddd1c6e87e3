package upload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"mergeq/client"
	"mergeq/input/jsonseq"
	"mergeq/input/sheet"
)

// A batch is the body of one request: whole writes from one input, with the line breaks that they have there.
type batch struct {
	text []byte
	// line is the line of the input on which text begins.
	line int
}

// split returns up to n writes, how many those are, and the rest from its first character that is not white space.
func (b batch) split(n int) (head batch, count int, rest batch) {
	// Find writes to the text, and a request that was refused early may still be reading the original.
	text := bytes.Clone(b.text)
	offset, count := jsonseq.Find(text, n)
	head = batch{text: text[:offset], line: b.line}
	rest = batch{text: text[offset:], line: b.line + jsonseq.LineBreaks(head.text)}
	return head, count, rest
}

func (b batch) count() int {
	_, count, _ := b.split(math.MaxInt)
	return count
}

func (b batch) firstWriteLine() int {
	_, _, rest := b.split(0)
	return rest.line
}

func (b batch) isEmpty() bool { return len(bytes.TrimLeft(b.text, jsonseq.Space)) == 0 }

// A batchResult is a batch, and what follows it in the input.
type batchResult struct {
	batch batch
	// last is set if no batch follows. Then err is the fault that comes after this one, or nil at a clean end.
	last bool
	err  error
}

// readBatches cuts an input into batches. It works one batch ahead of the receiver, so that reading overlaps sending.
// The channel is closed after the last batch, or earlier if ctx ends.
func readBatches(ctx context.Context, input *decoder) <-chan batchResult {
	results := make(chan batchResult)
	go func() {
		defer close(results)
		b := batcher{input: input, chunks: startReadAhead(ctx, input), pending: batch{line: 1}}
		for {
			result := b.next(ctx)
			select {
			case results <- result:
			case <-ctx.Done():
				return
			}
			if result.last {
				return
			}
		}
	}()
	return results
}

// A batcher turns chunks of input, which end anywhere, into batches.
type batcher struct {
	input  *decoder
	chunks *readAhead
	cutter jsonseq.Cutter
	// pending is the text after the last whole write, which the next chunk continues.
	pending batch
}

func (b *batcher) next(ctx context.Context) batchResult {
	chunk := b.chunks.next(ctx)
	text := slices.Concat(b.pending.text, chunk.data)
	b.chunks.recycle(chunk.data)

	end, cutErr := b.cutter.Cut(text)
	whole := batch{text: text[:end], line: b.pending.line}
	b.pending = batch{text: text[end:], line: whole.line + jsonseq.LineBreaks(whole.text)}

	switch {
	case !errors.Is(cutErr, jsonseq.ErrIncomplete):
		return batchResult{batch: whole, last: true, err: b.input.badWrite(b.pending, cutErr.Error())}
	case chunk.err != nil:
		return batchResult{batch: whole, last: true, err: b.endError(chunk.err)}
	case len(b.pending.text) > client.MaxBody:
		reason := fmt.Sprintf("the write is larger than %d MiB", client.MaxBody>>20)
		return batchResult{batch: whole, last: true, err: b.input.badWrite(b.pending, reason)}
	default:
		return batchResult{batch: whole}
	}
}

// endError takes the error that ended the input. It returns nil if that was a clean end after a whole write.
func (b *batcher) endError(readErr error) error {
	if badRow, ok := errors.AsType[*sheet.Error](readErr); ok {
		return &BadWrite{Input: b.input.name, Line: badRow.Line, Reason: badRow.Detail()}
	}
	switch {
	case errors.Is(readErr, context.Canceled):
		return readErr
	case !errors.Is(readErr, io.EOF):
		return b.input.badWrite(b.pending, readErr.Error())
	case b.cutter.InArray() || !b.pending.isEmpty():
		return b.input.badWrite(b.pending, jsonseq.ErrIncomplete.Error())
	default:
		return nil
	}
}
