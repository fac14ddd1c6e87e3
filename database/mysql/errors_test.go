package mysql

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database/backend"
	"mergeq/table"
)

const faultyTables = `
	CREATE TABLE parent (secret_id int PRIMARY KEY, word varchar(20));
	CREATE TABLE t (k int PRIMARY KEY, must int NOT NULL, short varchar(2), tiny tinyint unsigned, day date, doc json,
		narrow varchar(9) CHARACTER SET utf8mb3, mood enum('ok'), once varchar(9) UNIQUE, stock int CHECK (stock >= 0),
		parent int, share int AS (10 DIV (must - 7)) STORED, FOREIGN KEY (parent) REFERENCES parent (secret_id));
	CREATE TRIGGER veto BEFORE UPDATE ON t FOR EACH ROW BEGIN
		IF NEW.must = 45 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'vetoed', MYSQL_ERRNO = 1213; END IF;
		IF NEW.must = 46 THEN SIGNAL SQLSTATE 'U0001' SET MESSAGE_TEXT = 'vetoed'; END IF;
		IF NEW.must = 47 THEN SET NEW.stock = (SELECT word FROM parent); END IF;
		IF NEW.must = 48 THEN SET NEW.stock = (SELECT word + 1 FROM parent); END IF;
		IF NEW.must = 49 THEN SET NEW.day = (SELECT word FROM parent); END IF;
	END;
	INSERT INTO parent VALUES (1, 'it''s secret');
	INSERT INTO t (k, must, once, parent) VALUES (1, 0, 'secret', 1), (2, 0, NULL, NULL)`

func TestOnlyARowsFaultIsARefusal(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *session) {
		_, err := s.ExecContext(t.Context(), faultyTables)
		require.NoError(t, err)
		run := func(statement string) error {
			_, err := s.ExecContext(t.Context(), statement)
			require.Error(t, err, statement)
			return classify(err)
		}
		for statement, fault := range map[string]backend.Fault{
			"UPDATE t SET must = NULL":                    backend.OwnValues,
			"INSERT INTO t (k) VALUES (3)":                backend.OwnValues,
			"UPDATE t SET short = 'abc'":                  backend.OwnValues,
			"UPDATE t SET tiny = 256":                     backend.OwnValues,
			"UPDATE t SET tiny = 'x'":                     backend.OwnValues,
			"UPDATE t SET must = 9223372036854775807 + k": backend.OwnValues,
			"UPDATE t SET day = '2001-02-30'":             backend.OwnValues,
			"UPDATE t SET doc = '{'":                      backend.OwnValues,
			"UPDATE t SET narrow = '😀'":                   backend.OwnValues,
			"UPDATE t SET mood = 'bad'":                   backend.OwnValues,
			"UPDATE t SET stock = -1":                     backend.OwnValues,
			"UPDATE t SET must = 7":                       backend.OwnValues,
			"UPDATE t SET once = 'secret' WHERE k = 2":    backend.Uniqueness,
			"UPDATE t SET parent = 9":                     backend.ForeignKey,
			"DELETE FROM parent":                          backend.ForeignKey,
			"UPDATE t SET must = 45":                      backend.Trigger,
			"UPDATE t SET must = 46":                      backend.Trigger,
			"UPDATE t SET must = 47":                      backend.OwnValues,
			"UPDATE t SET must = 48":                      backend.OwnValues,
			"UPDATE t SET must = 49":                      backend.OwnValues,
		} {
			var refusal *backend.Refusal
			require.ErrorAs(t, run(statement), &refusal, statement)
			assert.Equal(t, fault, refusal.Fault, statement)
			assert.NotContains(t, refusal.Reason, "secret")
			assert.NotContains(t, refusal.Reason, "at row")
			if fault == backend.ForeignKey {
				assert.Equal(t, "t", refusal.Table)
			}
		}
		assert.Regexp(t, "Incorrect integer value for column .*stock", run("UPDATE t SET must = 47"))
		for _, statement := range []string{"UPDATE t SET gone = 1", "DELETE FROM gone"} {
			assert.ErrorIs(t, run(statement), table.ErrSchemaChanged)
		}
		for _, statement := range []string{"SELECT k FROM t a, t b", "UPDATE t SET", "INSERT INTO parent VALUES (1, 2, 3)"} {
			assert.NotErrorAs(t, run(statement), new(*backend.Refusal), statement)
		}
	})
}
