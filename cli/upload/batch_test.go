package upload

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASlowPipesWritesAreSentWhileItsNextReadBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pipe, feed := io.Pipe()
		results := readBatches(t.Context(), &decoder{raw: pipe, name: "pipe"})
		started := time.Now()
		_, err := io.WriteString(feed, "{\"a\":1}\n{\"a\":")
		require.NoError(t, err)

		first := <-results
		assert.Equal(t, maxLinger, time.Since(started))
		assert.Equal(t, batchResult{batch: batch{text: []byte(`{"a":1}`), line: 1}}, first)

		_, err = io.WriteString(feed, "2}\n{")
		require.NoError(t, err)
		require.NoError(t, feed.Close())
		second := <-results
		assert.Equal(t, "\n{\"a\":2}", string(second.batch.text))
		assert.True(t, second.last)
		assert.EqualError(t, second.err, "pipe, line 3: not valid JSON: it is cut short")
	})
}

func TestALargeInputIsCutBetweenWritesAndKeepsItsLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		write := `{"a":"` + strings.Repeat("x", 1000) + `"}`
		const writes = 2 * chunkSize / 1000
		input := "[" + strings.Repeat(write+",\n", writes-1) + write + "]"

		seen := 0
		batches := 0
		for result := range readBatches(t.Context(), &decoder{raw: strings.NewReader(input)}) {
			require.NoError(t, result.err)
			assert.Less(t, len(result.batch.text), chunkSize+2*readSize)
			assert.Equal(t, seen+1, result.batch.firstWriteLine())
			seen += result.batch.count()
			batches++
		}
		assert.Equal(t, writes, seen)
		assert.Equal(t, 3, batches)
	})
}
