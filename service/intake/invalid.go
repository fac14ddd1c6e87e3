package intake

import (
	"cmp"
	"errors"
	"io"
	"time"

	"mergeq/service/catalog"
	"mergeq/table"
)

// A Converter rewrites one of a body's objects before it is checked. Its error is a *table.WriteError. It may return
// both a text and an error, and the error is then reported only if the text turns out to be invalid.
type Converter func(object []byte) ([]byte, error)

// EachInvalid calls visit for each of a body's objects that Write would refuse, until visit returns false.
// It gives the object's first fault, whose Index counts the body's own objects, so an envelope is one.
// A syntax error is the last fault, since nothing after it can be read. Nothing is queued, and convert may be nil.
//
// Each object is checked alone, by the rules of Write, in which no write depends on another.
// So Write takes the remaining objects, unless they are too large together.
func (s *Service) EachInvalid(stream *catalog.Stream, body []byte, convert Converter, visit func(*table.WriteError) bool) error {
	if len(body) > smallBody {
		memory := s.checking.Reserve()
		defer memory.Release()
		if err := awaitCheckMemory(&memory, checkCost(stream.Router, len(body))); err != nil {
			return err
		}
	}
	decoder := stream.Router.NewDecoder()
	defer decoder.Release()
	decoder.Incoming = true
	checker := objectChecker{router: stream.Router, decoder: decoder, convert: convert, now: time.Now()}

	index := 0
	for object, invalid := range table.Objects(body) {
		if invalid == nil {
			invalid, _ = errors.AsType[*table.WriteError](checker.check(object))
		}
		if invalid != nil {
			invalid.Index = index
			if !visit(invalid) {
				break
			}
		}
		index++
	}
	return nil
}

// An objectChecker checks a body's objects one at a time, and keeps nothing of them.
type objectChecker struct {
	router  *table.Router
	decoder *table.RoutedDecoder
	convert Converter
	now     time.Time
	write   table.RoutedWrite
}

// check returns the *table.WriteError that would refuse a request of this one object, or nil.
func (c *objectChecker) check(object []byte) error {
	if c.convert == nil {
		return c.decode(object)
	}
	converted, convertErr := c.convert(object)
	if converted == nil {
		return convertErr
	}
	if err := c.decode(converted); err != nil {
		return cmp.Or(convertErr, err)
	}
	return nil
}

// decode is check for an object that needs no converting.
func (c *objectChecker) decode(object []byte) error {
	c.decoder.Start(object, c.now)
	for decoded := 0; decoded <= maxDecoded; decoded += decodedSize(&c.write) {
		err := c.decoder.Next(&c.write, nil)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err := refusal(c.router, &c.write, err); err != nil {
			return err
		}
	}
	return &table.WriteError{Reason: errDecodedTooLarge.Error()}
}
