package httpapi

import (
	"bytes"
	"io"
	"runtime"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"mergeq/service/fault"
)

const maxZstdWindow = 32 << 20

// An unpacker fills a body from one that has arrived whole, so that no slow client holds a decoder.
type unpacker func(into *body, packed []byte) error

// A decoder is what the gzip and zstd readers have in common.
type decoder interface {
	io.Reader
	Reset(io.Reader) error
}

var (
	// unpacking bounds the decoders in use, since each holds a window.
	unpacking = make(chan struct{}, min(runtime.GOMAXPROCS(0), 4))

	unpackGzip = pooled(func() any { return new(gzip.Reader) })
	unpackZstd = pooled(func() any {
		reader, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow)) // The options are valid.
		return reader
	})
)

// unpackerFor returns nil for a body that is not packed.
func unpackerFor(encoding string) (unpacker, error) {
	switch strings.ToLower(encoding) {
	case "", "identity":
		return nil, nil
	case "gzip", "x-gzip":
		return unpackGzip, nil
	case "zstd":
		return unpackZstd, nil
	}
	return nil, fault.New(fault.UnknownEncoding, "the Content-Encoding must be gzip or zstd, not %.80q", encoding)
}

func pooled(newDecoder func() any) unpacker {
	decoders := &sync.Pool{New: newDecoder}
	return func(into *body, packed []byte) error {
		unpacking <- struct{}{}
		defer func() { <-unpacking }()
		d := decoders.Get().(decoder)
		defer decoders.Put(d)
		if err := d.Reset(bytes.NewReader(packed)); err != nil {
			return err
		}
		return into.fill(d, -1)
	}
}
