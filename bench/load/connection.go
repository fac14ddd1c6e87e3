package load

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
)

// A connection sends one request at a time, and builds each in the same buffer.
type connection struct {
	net.Conn
	replies *bufio.Reader
	// The fixed parts of a request, before and after its path.
	beforePath, afterPath string
	buffer                []byte
}

func dial(ctx context.Context, base *url.URL, header string) (*connection, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", base.Host)
	if err != nil {
		return nil, err
	}
	return &connection{
		Conn:       conn,
		replies:    bufio.NewReader(conn),
		beforePath: "POST " + base.Path,
		afterPath:  " HTTP/1.1\r\nHost: " + base.Host + "\r\n" + header,
	}, nil
}

func (c *connection) post(request Request) error {
	out := c.buffer[:0]
	for _, part := range [...]string{c.beforePath, request.Path, c.afterPath, request.Header, "Content-Length: "} {
		out = append(out, part...)
	}
	out = append(strconv.AppendInt(out, int64(len(request.Body)), 10), "\r\n\r\n"...)
	out = append(out, request.Body...)
	c.buffer = out
	if _, err := c.Write(out); err != nil {
		return err
	}
	return c.readReply()
}

func (c *connection) readReply() error {
	status, err := c.replies.ReadSlice('\n')
	if err != nil {
		return fmt.Errorf("read the reply: %w", err)
	}
	var refusal string
	if !bytes.HasPrefix(status, []byte("HTTP/1.1 2")) {
		refusal = string(bytes.TrimSpace(status))
	}
	length, err := c.readLength()
	if refusal != "" {
		body, _ := c.replies.Peek(length) // As much as there is will do for a message.
		return fmt.Errorf("%s: %s", refusal, body)
	}
	if err != nil {
		return err
	}
	_, err = c.replies.Discard(length)
	return err
}

// readLength consumes the headers, and returns the length of the body.
func (c *connection) readLength() (int, error) {
	length := 0
	for {
		line, err := c.replies.ReadSlice('\n')
		if err != nil {
			return 0, err
		}
		name, value, isHeader := bytes.Cut(line, []byte(":"))
		switch {
		case !isHeader:
			return length, nil
		case bytes.EqualFold(name, []byte("Content-Length")):
			length, err = strconv.Atoi(string(bytes.TrimSpace(value)))
			if err != nil {
				return 0, err
			}
		case bytes.EqualFold(name, []byte("Transfer-Encoding")):
			return 0, errors.New("cannot read a chunked reply")
		}
	}
}
