package kafka

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A slowProxy stands before a cluster of one broker. It delays each response, counts the fetches,
// and can hide topic settings.
type slowProxy struct {
	address string
	broker  string
	delay   time.Duration
	hidden  []string
	fetches atomic.Int64
	// brokerName and proxyName are the two addresses as the protocol writes them.
	brokerName, proxyName []byte
	running               sync.WaitGroup
}

// slow returns a proxy that is stopped after the test. Its clients must be closed by then.
func (c cluster) slow(t testing.TB, delay time.Duration, hidden ...string) *slowProxy {
	t.Helper()
	require.NotContains(t, c.brokers, ",", "the proxy serves one broker")
	host, _, err := net.SplitHostPort(c.brokers)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &slowProxy{address: listener.Addr().String(), broker: c.brokers, delay: delay, hidden: hidden}
	p.brokerName, p.proxyName = wireName(t, host, p.broker), wireName(t, host, p.address)
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client) })
		}
	})
	t.Cleanup(func() {
		require.NoError(t, listener.Close())
		p.running.Wait()
	})
	return p
}

func wireName(t testing.TB, host, address string) []byte {
	port, err := strconv.Atoi(address[strings.LastIndex(address, ":")+1:])
	require.NoError(t, err)
	return binary.BigEndian.AppendUint32([]byte(host), uint32(port))
}

// wireString has its length in front, so it does not match a part of a longer string.
func wireString(text string) []byte {
	return append(binary.BigEndian.AppendUint16(nil, uint16(len(text))), text...)
}

type response struct {
	frame []byte
	due   time.Time
}

func (p *slowProxy) serve(client net.Conn) {
	defer client.Close() //nolint:errcheck // The client may have gone.
	broker, err := net.Dial("tcp", p.broker)
	if err != nil {
		return
	}
	responses := make(chan response, 1024)
	p.running.Go(func() { p.passRequests(client, broker) })
	p.running.Go(func() { p.collectResponses(broker, responses) })
	for r := range responses {
		time.Sleep(time.Until(r.due))
		_, _ = client.Write(r.frame) // If the client has gone, passRequests ends the connection.
	}
}

func (p *slowProxy) passRequests(client, broker net.Conn) {
	const fetchKey = 1
	defer broker.Close() //nolint:errcheck // The broker may have gone.
	for {
		frame, err := readFrame(client)
		if err != nil {
			return
		}
		if binary.BigEndian.Uint16(frame[4:]) == fetchKey {
			p.fetches.Add(1)
		}
		if _, err := broker.Write(frame); err != nil {
			return
		}
	}
}

// collectResponses gives the proxy's address for the broker's, or clients would go there directly.
func (p *slowProxy) collectResponses(broker net.Conn, responses chan<- response) {
	defer close(responses)
	for {
		frame, err := readFrame(broker)
		if err != nil {
			return
		}
		for _, name := range p.hidden {
			// Another name of the same length leaves the frame valid.
			frame = bytes.ReplaceAll(frame, wireString(name), wireString(strings.Repeat("x", len(name))))
		}
		responses <- response{bytes.ReplaceAll(frame, p.brokerName, p.proxyName), time.Now().Add(p.delay)}
	}
}

// readFrame returns one request or response, with its length in front.
func readFrame(conn net.Conn) ([]byte, error) {
	length := make([]byte, 4)
	if _, err := io.ReadFull(conn, length); err != nil {
		return nil, err
	}
	frame := make([]byte, 4+binary.BigEndian.Uint32(length))
	copy(frame, length)
	_, err := io.ReadFull(conn, frame[4:])
	return frame, err
}
