package httpapi

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"mergeq/input/jsonseq"
	"mergeq/input/spelling"
	"mergeq/service/fault"
	"mergeq/service/intake"
	"mergeq/table"
)

// A request's body is read in up to three steps, each of which makes a new body and releases the one
// before: receive reads the bytes as they were sent, readUnpacked undoes the Content-Encoding, and
// readText converts the charset. After an error, none of them leaves a body to release.

const (
	// uploadPatience is how long an upload may make no progress while other requests want its memory.
	uploadPatience = time.Second
	maxZstdWindow  = 32 << 20
)

var errStalled = fault.New(fault.TooSlow, "the body stopped arriving while other requests needed its memory: send it again")

// readText reads writes, and converts a named charset at once, so that every later bound is on the size as UTF-8.
func (c *call) readText() (*body, error) {
	sent, err := c.readUnpacked()
	if err != nil {
		return nil, err
	}
	label := charsetLabel(c.r)
	if label == "" {
		return sent, nil
	}
	charset, err := spelling.CharsetOf(sent.data, label)
	if err != nil {
		sent.release()
		return nil, fault.New(fault.InvalidParameter, "Content-Type: %w", err)
	}
	if charset.IsUTF8() {
		return sent, nil
	}
	defer sent.release()
	return c.toUTF8(sent.data, charset, 0)
}

// charsetLabel returns the charset that Content-Type names, or "" if there is nothing to convert.
func charsetLabel(r *http.Request) string {
	_, parameters, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	if parameters == "" || strings.EqualFold(strings.TrimSpace(parameters), "charset=utf-8") {
		return "" // Most requests are spared the parsing.
	}
	// Parameters that do not parse name no charset, and then the body must be UTF-8.
	_, values, _ := mime.ParseMediaType("text/plain;" + parameters)
	return values["charset"]
}

// toUTF8 returns a new body of converted text, which is charged workspace bytes more.
// If some bytes are no character, the error names their line.
func (c *call) toUTF8(data []byte, charset spelling.Charset, workspace int) (*body, error) {
	text := c.newBody()
	err := text.fillConverted(charset.Text(bytes.NewReader(data)), workspace)
	if err == nil {
		return text, nil
	}
	defer text.release()
	if cause := spelling.Cause(err); cause != "" {
		line := 1 + jsonseq.LineBreaks(text.data) // The text ends where the conversion stopped.
		return nil, lineFault(line, &table.WriteError{Reason: err.Error(), Cause: cause})
	}
	return nil, err
}

// readUnpacked reads a body of writes, and undoes its Content-Encoding.
func (c *call) readUnpacked() (*body, error) {
	decoders, err := decodersFor(c.r.Header.Get("Content-Encoding"))
	if err != nil {
		return nil, err
	}
	sent, err := c.receive(intake.MaxBody)
	if err != nil {
		return nil, err
	}
	if decoders == nil {
		return sent, nil
	}
	defer sent.release()
	unpacked := c.newBody()
	if err := decoders.unpack(unpacked, sent.data); err != nil {
		unpacked.release()
		return nil, readFault(err)
	}
	return unpacked, nil
}

// A decoder is what the gzip and zstd readers have in common.
type decoder interface {
	io.Reader
	Reset(io.Reader) error
}

// A decoderPool holds the idle decoders of one encoding. Their number is fixed, since each keeps a window.
type decoderPool chan decoder

var (
	gzipDecoders = newDecoderPool(4, func() decoder { return new(gzip.Reader) })
	// There are fewer of these, because their windows are far larger and they are several times as fast.
	zstdDecoders = newDecoderPool(2, func() decoder {
		// It fails only on options that are not valid.
		reader, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		return reader
	})
)

func newDecoderPool(size int, newDecoder func() decoder) decoderPool {
	pool := make(decoderPool, size)
	for range size {
		pool <- newDecoder()
	}
	return pool
}

// decodersFor returns the decoders of a Content-Encoding, or nil for a body that is not packed.
func decodersFor(encoding string) (decoderPool, error) {
	switch strings.ToLower(encoding) {
	case "", "identity":
		return nil, nil
	case "gzip", "x-gzip":
		return gzipDecoders, nil
	case "zstd":
		return zstdDecoders, nil
	default:
		return nil, fault.New(fault.UnknownEncoding, "the Content-Encoding must be gzip or zstd, not %.80q", encoding)
	}
}

// unpack fills a body from one that has arrived whole, so that no slow client holds a decoder.
func (p decoderPool) unpack(into *body, packed []byte) error {
	started := time.Now()
	d := <-p
	// Those ahead may have waited for memory. Counting that time keeps their waits from adding up.
	into.claim.waited += time.Since(started)
	defer func() {
		_ = d.Reset(strings.NewReader("")) // An idle decoder must not keep the last body alive.
		p <- d
	}()
	if err := d.Reset(bytes.NewReader(packed)); err != nil {
		return err
	}
	return into.fill(d, intake.MaxBody)
}

// receive reads the request's body as it was sent, or returns errTooLarge if it is over the limit.
func (c *call) receive(limit int) (*body, error) {
	if c.r.ContentLength > int64(limit) {
		return nil, errTooLarge
	}
	if c.r.ContentLength >= 0 {
		limit = int(c.r.ContentLength)
	}
	c.conn.AwaitClient()
	defer c.conn.Resume()

	b := c.newBody()
	ended, err := b.fillBuffer(c.r.Body, limit)
	if err == nil && !ended {
		err = c.receiveRest(b, limit)
	}
	if err != nil {
		b.release()
		return nil, readFault(err)
	}
	return b, nil
}

// receiveRest reads a body that has outgrown its first buffer. That holds memory which others may want,
// so unlike body.fill, it watches for a client that has stalled.
func (c *call) receiveRest(b *body, limit int) error {
	reader := &progressReader{from: c.r.Body, stall: stallTimer{
		patience: uploadPatience,
		wanted:   c.claim.budget.wanted,
		// If the deadline cannot be set, the connection has closed, and the read fails anyway.
		interrupt: func() { _ = http.NewResponseController(c.w).SetReadDeadline(longAgo) },
	}}
	for {
		// Time spent waiting for memory is not the client's fault.
		c.conn.Resume()
		err := b.grow(limit)
		c.conn.AwaitClient()
		if err != nil {
			return err
		}

		reader.minProgress = minProgress(cap(b.data))
		reader.stall.restart()
		ended, err := b.fillBuffer(reader, limit)
		interrupted := reader.stall.stop()
		switch {
		case interrupted:
			return errStalled
		case err != nil:
			return err
		case ended:
			return nil
		}
	}
}

// minProgress returns how much must arrive to count as progress, in a buffer of a size. A trickle
// cannot hold much memory for long, and a slow link is not cut off for a buffer that frees little.
func minProgress(bufferSize int) int { return min(bufferSize/16, 32<<10) }

// A progressReader restarts a stallTimer whenever minProgress more bytes have been read.
type progressReader struct {
	from          io.Reader
	stall         stallTimer
	minProgress   int
	sinceProgress int
}

func (r *progressReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	r.sinceProgress += n
	if r.sinceProgress >= r.minProgress {
		r.sinceProgress = 0
		r.stall.restart()
	}
	return n, err
}

// readFault gives its code to an error from receiving or unpacking a body.
func readFault(err error) error {
	_, hasCode := errors.AsType[*fault.Error](err)
	switch {
	case hasCode:
		return err
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fault.New(fault.TooLarge,
			"the zstd window is larger than %d MiB: send fewer writes at a time, or compress without --long or --ultra",
			maxZstdWindow>>20)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fault.New(fault.TooSlow, "the body took longer than %s to arrive", readTimeout)
	default:
		return fault.New(fault.Malformed, "the body is cut short or does not unpack: %w", err)
	}
}
