package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/service/pairing"
)

func TestSite(t *testing.T) {
	machine, err := os.Hostname()
	require.NoError(t, err)
	here := " on " + machine
	for _, c := range []struct {
		flags           backEndFlags
		database, queue string
	}{
		{backEndFlags{}, "tables.db in the data folder", "queue.db in the data folder"},
		{backEndFlags{Database: "sqlite:/data/app.db"}, "app.db in the data folder", "queue.db in the data folder"},
		{backEndFlags{Database: "sqlite:/srv/app.db"}, "/srv/app.db" + here, "/data" + here},
		{backEndFlags{Kafka: "b:9092, a:9092"}, "/data/tables.db" + here, "a:9092,b:9092"},
		{backEndFlags{Kafka: "SSL://localhost:9093", Database: "postgres://u:secret@db:5432/app"}, "db:5432/app", "SSL://localhost:9093" + here},
		{backEndFlags{Kafka: "k:9092", Database: "postgres://u@b:1,a:2/app?password=secret"}, "a:2,b:1/app", "k:9092"},
		{backEndFlags{Kafka: "k:9092", Database: "mysql://u:secret@db/app?ssl-mode=REQUIRED"}, "db:3306/app", "k:9092"},
		{backEndFlags{Kafka: "k:9092", Database: "mariadb://u@/app?socket=/run/my.sock"}, "/run/my.sock/app" + here, "k:9092"},
		{backEndFlags{Kafka: "k:9092", Database: "postgres://u@[::1]:6432/app"}, "[::1]:6432/app" + here, "k:9092"},
		{backEndFlags{Kafka: "k:9092", Database: "postgres:///app?host=/run/pg&port=5432"}, "/run/pg:5432/app" + here, "k:9092"},
	} {
		chosen, err := c.flags.chooseDatabase("/data")
		require.NoError(t, err)
		site, err := c.flags.site("/data", chosen)
		require.NoError(t, err)
		require.Equal(t, pairing.Site{Database: c.database, Queue: c.queue}, site)
	}
}

// Under sudo -u, the server's user often cannot read the working folder.
func TestRemoteBackEndsNeedNoWorkingFolder(t *testing.T) {
	gone := t.TempDir()
	t.Chdir(gone)
	require.NoError(t, os.Remove(gone))

	flags := backEndFlags{Kafka: "k:9092", Database: "postgres://u@db:5432/app"}
	chosen, err := flags.chooseDatabase("data")
	require.NoError(t, err)
	site, err := flags.site("data", chosen)
	require.NoError(t, err)
	require.Equal(t, pairing.Site{Database: "db:5432/app", Queue: "k:9092"}, site)
}
