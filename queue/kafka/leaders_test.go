package kafka

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALeaderCountsOnlyIfEveryClientKnowsOfIt(t *testing.T) {
	views := [][]bool{{true, true, false, true}, {true, false, true, true}, {true, true, true}}
	assert.Equal(t, []bool{true, false, false}, commonLeaders(views))
}

// The proxy's delay makes sure that the request is made while the client has only its bootstrap connection.
func TestAProbeLeavesANewClientWithALastingConnection(t *testing.T) {
	c := shared(t)
	topic := c.ensure(t, c.open(t))
	q := open(t, Config{Brokers: c.slow(t, 50*time.Millisecond).address})
	producer, err := q.producers.spread.acquire()
	require.NoError(t, err)
	defer producer.release()

	metadata, err := fetchMetadata(producer.clients[0], topic)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, metadata.OriginatingBroker.ID, int32(0), "the answer came from %s", metadata.OriginatingBroker.Host)
}
