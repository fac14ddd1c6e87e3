package mysql

// The queue is trimmed on the strength of a commit. If a crash undoes one, its writes are applied again from the
// queue, unless they have been trimmed by then. Only the server's global settings can prevent that, so mergeq warns.

import (
	"context"
	"fmt"
	"log/slog"
)

// selectDurability lists the arguments of durabilityRisk.
const selectDurability = "@@innodb_flush_log_at_trx_commit, @@log_bin + 0, @@sync_binlog"

// durabilityRisk names the setting under which a crash can undo a commit, or returns "".
// With a binary log, recovery rolls back a transaction that InnoDB has only prepared and the log lacks.
func durabilityRisk(flushLog int64, hasBinlog bool, syncBinlog int64) string {
	switch {
	case flushLog == 0 || flushLog == 2: // MariaDB also has 3, which is durable.
		return fmt.Sprintf("innodb_flush_log_at_trx_commit=%d", flushLog)
	case hasBinlog && syncBinlog != 1:
		return fmt.Sprintf("sync_binlog=%d", syncBinlog)
	default:
		return ""
	}
}

// warnOnce logs a risk to durability the first time that a connection finds it.
func (e *Engine) warnOnce(ctx context.Context, risk string) {
	if risk == "" {
		return
	}
	if _, logged := e.warned.LoadOrStore(risk, true); logged {
		return
	}
	slog.WarnContext(ctx, "the database can lose its latest commits in a crash, and writes that were trimmed from the queue with them",
		"setting", risk, "cure", "set innodb_flush_log_at_trx_commit=1 and sync_binlog=1")
}
