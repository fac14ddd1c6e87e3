package mysql_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/database/backend"
	"mergeq/table"
	"mergeq/test/harness"
	"mergeq/test/testenv"
)

func (s *site) describe(name string) (*table.Shape, error) {
	return database.New(s.engine).Describe(s.Context(), name)
}

func TestAKnownDefaultIsWhatTheServerStores(t *testing.T) {
	onEachSite(t, func(s *site) {
		g := s.create(`(k int PRIMARY KEY, quote varchar(9) DEFAULT 'it''s', word varchar(9) DEFAULT 'NULL', none varchar(9),
			blank varchar(9) NOT NULL DEFAULT '', minus int DEFAULT -1, filled int(5) zerofill DEFAULT 3, bits bit(3) DEFAULT b'101',
			flag bool DEFAULT true, cents decimal(5,2) DEFAULT 1.5, day date DEFAULT '2020-01-02', label enum('x','y') NOT NULL,
			unknown_slash varchar(9) DEFAULT 'a\\b', unknown_emoji varchar(9) DEFAULT '😀', unknown_float float DEFAULT 1.2345678,
			unknown_call varchar(9) DEFAULT (lower('B')), unknown_zero date NULL, unknown_time datetime DEFAULT CURRENT_TIMESTAMP,
			unknown_bytes binary(2) DEFAULT 'a') CHARSET utf8mb4`)
		s.exec("SET @mode = @@sql_mode, sql_mode = ''; ALTER TABLE t ALTER unknown_zero SET DEFAULT '0000-00-00'; SET sql_mode = @mode")
		g = g.bind(table.Definition{Name: "t", AllColumns: true})
		g.apply(table.Changes{Inserted: []table.Row{g.row("1")}})
		for i, stored := range g.rows(1)[0] {
			c := &g.t.Open[i]
			if strings.HasPrefix(c.Name, "unknown") {
				require.Zero(s, c.Initial, c.Name)
			} else if !c.IsKey {
				require.Equal(s, stored, c.Initial, c.Name)
			}
		}
	})
}

func TestOnlyIndexesOnWholeColumnsAreKeys(t *testing.T) {
	onEachSite(t, func(s *site) {
		particular := "UNIQUE (c) INVISIBLE, UNIQUE (b, (lower(d)))"
		if s.flavor == "mariadb" {
			particular = "UNIQUE (c) IGNORED, UNIQUE (d) USING HASH"
		}
		g := s.create("(k int PRIMARY KEY, a varchar(9), b int, c int, d varchar(9), UNIQUE (a(3)), UNIQUE (b, a), KEY (b), " + particular + ")")
		require.Equal(s, [][]string{{"k"}, {"b", "a"}}, g.t.Shape.Unique)
	})
}

func TestWhatCannotBeATargetIsRefusedWithItsCure(t *testing.T) {
	onEachSite(t, func(s *site) {
		s.exec("CREATE TABLE old (k int PRIMARY KEY) ENGINE=MyISAM; CREATE VIEW seen AS SELECT * FROM old")
		for name, reason := range map[string]string{
			"old": "ENGINE=InnoDB", "seen": "is a view", "mysql.user": "belong to", "_MERGEQ_tables": "belong to",
			"a b": "as SQL spells it", "`a `": "as SQL spells it", "`😀`": "as SQL spells it", strings.Repeat("a", 65): "as SQL spells it",
		} {
			_, err := s.describe(name)
			require.ErrorAs(s, err, new(*table.DefinitionError), name)
			require.ErrorContains(s, err, reason)
		}
		for _, name := range []string{"OLD", "missing.old"} {
			_, err := s.describe(name)
			require.ErrorIs(s, err, database.ErrNoTable, name)
		}
	})
}

func TestNamesStayNames(t *testing.T) {
	onEachSite(t, func(s *site) {
		other := testenv.FlavorDatabase(s, s.flavor)
		name := other[strings.LastIndexByte(other, '/')+1:] + ".`a.b``?`"
		s.exec("CREATE TABLE " + name + " (`k?` int PRIMARY KEY, `c1``` int, I int)")
		g := s.bind(table.Definition{Name: "t", Target: name, AllColumns: true})
		g.apply(table.Changes{Upserted: []table.Row{g.row("1", "2", "3"), g.row("4", "5", "6")}})
		require.Equal(s, []table.Row{g.row("1", "2", "3"), g.row("4", "5", "6")}, g.rows(1))

		_, err := table.Bind(table.Definition{Columns: []table.ColumnDefinition{{Name: "i"}}}, g.t.Shape, table.NoRules)
		require.ErrorContains(s, err, `spell it "I"`)
	})
}

func TestNamesInAnyCaseAreOneTableWhereTheServerSaysSo(t *testing.T) {
	testenv.Slow(t)
	server := testenv.PrivateMySQL(t, "mariadb", harness.MySQLOptions{Flags: []string{"--lower-case-table-names=1"}})
	s := newSite(t, "mariadb", server.URL(server.Addr))
	s.exec("CREATE TABLE Tree (k int PRIMARY KEY, parent int, FOREIGN KEY (parent) REFERENCES TREE (k) ON DELETE CASCADE)")
	shape, err := s.describe("MergeQ.tREE")
	require.NoError(t, err)
	require.Equal(t, "`mergeq`.`tree`", shape.QuotedName)
	require.True(t, shape.SelfCascading)
}

func TestTheSchemaVersionHoldsAndIgnoresInserts(t *testing.T) {
	onEachSite(t, func(s *site) {
		g := s.create("(k int AUTO_INCREMENT PRIMARY KEY, a varchar(40) DEFAULT 'x\\n) AUTO_INCREMENT=1')")
		s.exec("INSERT INTO t () VALUES (), ()")
		session := s.begin("t")
		version, err := session.SchemaVersion(s.Context(), g.t.Shape)
		require.NoError(s, err)
		require.Equal(s, g.t.Shape.SchemaVersion, version)

		const alter = "ALTER TABLE t ALTER a SET DEFAULT 'x\\n) AUTO_INCREMENT=2'"
		_, err = s.app.ExecContext(s.Context(), "SET lock_wait_timeout = 1; "+alter)
		require.ErrorContains(s, err, "Lock wait timeout")
		session.Release()

		s.exec(alter)
		current, err := g.db.Current(s.Context(), g.t)
		require.NoError(s, err)
		require.NotSame(s, g.t, current)

		s.exec("ALTER TABLE t ENGINE=MyISAM")
		_, err = g.db.Current(s.Context(), current)
		require.ErrorIs(s, err, table.ErrSchemaChanged)
	})
}

func TestTriggersAreAssumedWhereTheyCannotBeSeen(t *testing.T) {
	onEachSite(t, func(s *site) {
		s.exec(`CREATE TABLE plain (k int PRIMARY KEY); CREATE TABLE parent (k int PRIMARY KEY);
			CREATE TABLE child (k int PRIMARY KEY, FOREIGN KEY (k) REFERENCES parent (k) ON DELETE CASCADE);
			CREATE TABLE plain_child (k int PRIMARY KEY, FOREIGN KEY (k) REFERENCES parent (k) ON DELETE CASCADE);
			CREATE TRIGGER on_parent BEFORE UPDATE ON parent FOR EACH ROW SET NEW.k = NEW.k;
			CREATE TRIGGER on_child BEFORE UPDATE ON child FOR EACH ROW SET NEW.k = NEW.k`)
		for rights, onPlain := range map[string]backend.TriggerTiming{
			"SELECT, INSERT, UPDATE, DELETE":          backend.BetweenStatements,
			"SELECT, INSERT, UPDATE, DELETE, TRIGGER": backend.NoTriggers,
		} {
			address, _ := s.newUser(rights)
			begun, err := openEngine(s.T, address).Begin(s.Context(), "t")
			require.NoError(s, err)
			session := begun.(backend.GroupSession)
			timings := map[string]backend.TriggerTiming{
				"plain": onPlain, "plain_child": onPlain, "parent": backend.BetweenStatements, "child": backend.BetweenRows,
			}
			if s.flavor == "mysql" && onPlain != backend.NoTriggers {
				timings["child"] = backend.BetweenStatements // MariaDB shows a table's triggers to those who can write to it.
			}
			for name, want := range timings {
				shape, err := session.Describe(s.Context(), name)
				require.NoError(s, err)
				timing, err := session.Triggers(s.Context(), shape)
				require.NoError(s, err)
				require.Equal(s, want, timing, "%s with %s", name, rights)
				independent, err := session.RowsAreIndependent(s.Context(), shape)
				require.NoError(s, err)
				require.Equal(s, want == backend.NoTriggers && name == "plain", independent)
			}
			session.Release()
		}
	})
}

func TestACycleOfCascadesIsFound(t *testing.T) {
	onEachSite(t, func(s *site) {
		s.exec(`CREATE TABLE a (k int PRIMARY KEY, b int); CREATE TABLE b (k int PRIMARY KEY, FOREIGN KEY (k) REFERENCES a (k) ON DELETE CASCADE);
			ALTER TABLE a ADD FOREIGN KEY (b) REFERENCES b (k) ON DELETE SET NULL;
			CREATE TABLE c (k int PRIMARY KEY, FOREIGN KEY (k) REFERENCES a (k) ON DELETE CASCADE)`)
		for name, want := range map[string]bool{"a": true, "b": true, "c": false} {
			shape, err := s.describe(name)
			require.NoError(s, err)
			require.Equal(s, want, shape.SelfCascading, name)
		}
	})
}
