package checkpoint

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/service/fault"
)

func TestParsePosition(t *testing.T) {
	now := time.Date(2024, 3, 10, 8, 0, 0, 0, time.UTC)
	for text, want := range map[string]Position{
		" Latest ":                  Latest,
		"42":                        {kind: offset, offset: 42},
		"-30m":                      At(now.Add(-30 * time.Minute)),
		"2 days ago":                At(now.Add(-48 * time.Hour)),
		"2024-03-10T09:00:00 01:00": At(now),
	} {
		got, err := ParsePosition(text, now)
		require.NoError(t, err, text)
		got.at = got.at.UTC()
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "-5", "30m", "--1h", "-1.5d", "soon"} {
		_, err := ParsePosition(text, now)
		assert.True(t, fault.Is(err, fault.InvalidParameter), text)
	}
}
