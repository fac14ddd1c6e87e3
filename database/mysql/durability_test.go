package mysql_test

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/test/harness"
	"mergeq/test/testenv"
)

func TestAServerThatCanLoseCommitsIsLoggedOnce(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, nil)))

	testenv.EachFlavor(t, func(t *testing.T, flavor harness.Flavor) {
		server := testenv.PrivateMySQL(t, flavor, harness.MySQLOptions{Flags: []string{"--log-bin=binlog", "--server-id=1"}})
		address := server.URL(server.Addr)
		for setting, warnings := range map[string]int{
			"sync_binlog=1": 0, "sync_binlog=0": 1, "sync_binlog=100": 1,
			"innodb_flush_log_at_trx_commit=0": 1, "innodb_flush_log_at_trx_commit=2": 1,
		} {
			const durable = "SET GLOBAL innodb_flush_log_at_trx_commit = 1, GLOBAL sync_binlog = 1"
			require.NoError(t, harness.ExecMySQL(t.Context(), address, durable+"; SET GLOBAL "+setting))
			log.Reset()
			newSite(t, flavor, address).begin("stream").Release()
			assert.Equal(t, warnings, strings.Count(log.String(), "can lose its latest commits"), setting)
			assert.Equal(t, warnings, strings.Count(log.String(), `setting="`+setting+`"`), setting)
		}
	})
}
