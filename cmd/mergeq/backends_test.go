package main

import (
	"log/slog"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFlagsAreCheckedBeforeAnythingIsOpened(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		flags backEndFlags
		want  string
	}{
		{backEndFlags{Database: "app.db"}, "--database must be"},
		{backEndFlags{Database: "sqlite:"}, "--database must be"},
		{backEndFlags{Database: "postgresql:///app"}, "give --kafka, or a --data-dir"},
		{backEndFlags{Database: "mysql2://u@db/app"}, "give --kafka, or a --data-dir"},
		{backEndFlags{KafkaConfig: "kafka.properties"}, "--kafka-config needs --kafka"},
		{backEndFlags{Namespace: "two words"}, "two words"},
	} {
		var opened closers
		_, err := c.flags.open(slog.New(slog.DiscardHandler), &opened)
		assert.ErrorContains(t, err, c.want)
		assert.Empty(t, opened)
	}
	created, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Empty(t, created)
}
