package embedded

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"mergeq/queue"
)

const childFolder = "MERGEQ_TEST_CHILD_FOLDER"

func TestAcknowledgedRecordsSurviveSIGKILL(t *testing.T) {
	if dir := os.Getenv(childFolder); dir != "" {
		require.NoError(t, appendUntilKilled(t.Context(), dir))
	}
	f, acknowledged := newFixture(t), map[int64]string{}
	for _, after := range []int{1, 300, 3000} {
		f.shutDown()
		killChild(t, f.dir, after, acknowledged)
		f.start()

		marks := f.log().Partitions
		require.Equal(t, marks[0], marks[1], "an append is stored whole or not at all")
		stored := f.values(0, marks[0].High)
		for offset, value := range acknowledged {
			require.Less(t, offset, marks[0].High)
			require.Equal(t, value, stored[offset])
		}
	}
}

// killChild kills a child after some acknowledgements, and collects all that it reported.
func killChild(t *testing.T, dir string, after int, acknowledged map[int64]string) {
	t.Helper()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env, child.Stderr = append(os.Environ(), childFolder+"="+dir), os.Stderr
	output, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())

	for lines := bufio.NewScanner(output); lines.Scan(); {
		var offset int64
		var value string
		_, err := fmt.Sscan(lines.Text(), &offset, &value)
		require.NoError(t, err, lines.Text())
		require.Empty(t, acknowledged[offset], "offset %d was handed out twice", offset)
		acknowledged[offset] = value

		if after--; after == 0 {
			_, err := Open(dir)
			require.ErrorIs(t, err, errLocked)
			require.NoError(t, child.Process.Kill())
		}
	}
	require.EqualError(t, child.Wait(), "signal: killed")
}

// appendUntilKilled prints each acknowledged offset and value.
func appendUntilKilled(ctx context.Context, dir string) error {
	q, err := Open(dir)
	if err != nil {
		return err
	}
	callers, ctx := errgroup.WithContext(ctx)
	for range 32 {
		callers.Go(func() error {
			for {
				// The second record is large enough to bring on checkpoints.
				records := []queue.Record{{Value: []byte(rand.Text())}, {Partition: 1, Value: make([]byte, 4000)}}
				if err := q.Append(ctx, name, records); err != nil {
					return err
				}
				fmt.Println(records[0].Offset, string(records[0].Value))
			}
		})
	}
	return callers.Wait()
}
