package apply

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWritesThatFailOnlyTogetherTakeLinearWork(t *testing.T) {
	const writes = 10_000
	b, tried := bisection{stride: writes}, 0
	for left := writes; left > 0; {
		n := b.next(left)
		tried += n
		if n > 1 {
			b.failed(n)
			continue
		}
		b.passed(n)
		left--
	}
	require.Less(t, tried, 10*writes)
}
