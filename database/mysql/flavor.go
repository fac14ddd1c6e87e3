package mysql

import (
	"fmt"
	"slices"
	"strings"
)

// A flavor holds what differs between MySQL and MariaDB.
type flavor struct {
	name    string
	mariaDB bool
	// oldest is the major and minor number of the first version that mergeq supports.
	oldest []int
	// binaryCollation compares utf8mb4 text by its code points, and heeds trailing spaces.
	binaryCollation string
	// settings are those of a connection that the other server lacks, or keeps for administrators.
	settings string
	// timeLimit and noTimeLimit are the settings for how long a statement may run. MySQL can only limit a SELECT.
	timeLimit, noTimeLimit string
	// forShare ends a SELECT that takes shared locks.
	forShare string
	// selectBlockers gives the ID and user of each connection that the holder of a user lock is waiting for.
	selectBlockers string
}

var mySQL = &flavor{
	name:            "MySQL",
	oldest:          []int{8, 4},
	binaryCollation: "utf8mb4_0900_bin",
	settings:        "information_schema_stats_expiry = 0",
	timeLimit:       "max_execution_time = 60000",
	noTimeLimit:     "max_execution_time = 0",
	forShare:        "FOR SHARE",
	selectBlockers: `SELECT DISTINCT blocker.processlist_id, blocker.processlist_user FROM performance_schema.data_lock_waits w
		JOIN performance_schema.threads waiter ON waiter.thread_id = w.requesting_thread_id
		JOIN performance_schema.threads blocker ON blocker.thread_id = w.blocking_thread_id
		WHERE waiter.processlist_id = IS_USED_LOCK(?) AND blocker.processlist_user IS NOT NULL ORDER BY 1`,
}

var mariaDB = &flavor{
	name:            "MariaDB",
	mariaDB:         true,
	oldest:          []int{10, 11},
	binaryCollation: "utf8mb4_nopad_bin",
	// The idle timeouts would take the place of wait_timeout.
	settings: `check_constraint_checks = 1, max_error_count = 64,
		idle_transaction_timeout = 0, idle_write_transaction_timeout = 0, idle_readonly_transaction_timeout = 0`,
	timeLimit:   "max_statement_time = 60",
	noTimeLimit: "max_statement_time = 0",
	forShare:    "LOCK IN SHARE MODE",
	selectBlockers: `SELECT DISTINCT p.id, p.user FROM information_schema.innodb_lock_waits w
		JOIN information_schema.innodb_trx waiter ON waiter.trx_id = w.requesting_trx_id
		JOIN information_schema.innodb_trx blocker ON blocker.trx_id = w.blocking_trx_id
		JOIN information_schema.processlist p ON p.id = blocker.trx_mysql_thread_id
		WHERE waiter.trx_mysql_thread_id = IS_USED_LOCK(?) ORDER BY 1`,
}

// flavorOf reads a server's version, and refuses one that is too old.
func flavorOf(version string) (*flavor, error) {
	f := mySQL
	if strings.Contains(version, "MariaDB") {
		f = mariaDB
	}
	var major, minor int
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	if err != nil || slices.Compare([]int{major, minor}, f.oldest) < 0 {
		return nil, fmt.Errorf("the database is %s %s, and mergeq needs %[1]s %[3]d.%d or later", f.name, version, f.oldest[0], f.oldest[1])
	}
	return f, nil
}
