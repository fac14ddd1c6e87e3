package httpapi

import (
	"bytes"
	"io"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"mergeq/service/fault"
	"mergeq/service/intake"
)

const maxZstdWindow = 32 << 20

// A decoder is what the gzip and zstd readers have in common.
type decoder interface {
	io.Reader
	Reset(io.Reader) error
}

// An unpacker holds the idle decoders of one encoding. Their number is fixed, since each keeps a window.
type unpacker chan decoder

var (
	gzipUnpacker = newUnpacker(4, func() decoder { return new(gzip.Reader) })
	// There are fewer of these, because their windows are far larger and they are several times as fast.
	zstdUnpacker = newUnpacker(2, func() decoder {
		reader, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow)) // The options are valid.
		return reader
	})
)

func newUnpacker(decoders int, newDecoder func() decoder) unpacker {
	u := make(unpacker, decoders)
	for range decoders {
		u <- newDecoder()
	}
	return u
}

// unpackerFor returns nil for a body that is not packed.
func unpackerFor(encoding string) (unpacker, error) {
	switch strings.ToLower(encoding) {
	case "", "identity":
		return nil, nil
	case "gzip", "x-gzip":
		return gzipUnpacker, nil
	case "zstd":
		return zstdUnpacker, nil
	}
	return nil, fault.New(fault.UnknownEncoding, "the Content-Encoding must be gzip or zstd, not %.80q", encoding)
}

// unpack fills a body from one that has arrived whole, so that no slow client holds a decoder.
func (u unpacker) unpack(into *body, packed []byte) error {
	queued := time.Now()
	d := <-u
	// Those ahead may have waited for memory. Counting that time keeps their waits from adding up.
	into.claim.waited += time.Since(queued)
	defer func() {
		_ = d.Reset(strings.NewReader("")) // An idle decoder must not keep the last body alive.
		u <- d
	}()
	if err := d.Reset(bytes.NewReader(packed)); err != nil {
		return err
	}
	return into.fill(d, intake.MaxBody)
}
