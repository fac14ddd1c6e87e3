package databasetest

import (
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/table"
)

func shapesAreDescribed(f *fixture) {
	f.exec("suite", `CREATE TABLE folder (id integer PRIMARY KEY, parent integer REFERENCES folder ON DELETE CASCADE);
		CREATE TABLE file (folder integer REFERENCES FOLDER, name varchar(9) NOT NULL DEFAULT 'new', hash text UNIQUE, size numeric(5,2), PRIMARY KEY (name, folder));
		CREATE UNIQUE INDEX partial ON file (size) WHERE size > 0;
		CREATE UNIQUE INDEX computed ON file (folder, lower(name))`)
	folder, file := f.bind("folder"), f.bind("FILE")
	require.Equal(f, []string{"name", "folder"}, file.Key)
	require.ElementsMatch(f, [][]string{{"name", "folder"}, {"hash"}}, file.Shape.Unique)
	require.True(f, folder.Shape.SelfCascading)
	require.False(f, file.Shape.SelfCascading)

	name, size := file.Lookup("name"), file.Lookup("size")
	require.Equal(f, []any{table.Text, 9, true, table.S("new")}, []any{name.Type, name.Length, name.NotNull, name.Initial})
	require.Equal(f, []any{table.Decimal, 5, 2, table.NullValue}, []any{size.Type, size.Precision, size.Scale, size.Initial})

	links, err := f.db.Links(f.Context(), folder.Shape)
	require.NoError(f, err)
	require.ElementsMatch(f, []database.Link{{Child: folder.Shape.QuotedName, Parent: folder.Shape.QuotedName}, {Child: file.Shape.QuotedName, Parent: folder.Shape.QuotedName}}, links)

	f.commit(func(tx *database.Tx) {
		_, err := tx.Describe(f.Context(), "missing")
		require.ErrorIs(f, err, database.ErrNoTable)
		_, err = tx.Describe(f.Context(), f.engine("suite").Spell("own.tables"))
		require.ErrorAs(f, err, new(*table.DefinitionError))
	})
}

func changedTableIsBound(f *fixture) {
	f.exec("suite", "CREATE TABLE changing (k integer PRIMARY KEY, a text)")
	t := f.bind("changing")
	current, err := f.db.Current(f.Context(), t)
	require.NoError(f, err)
	require.Same(f, t, current)

	f.exec("suite", "ALTER TABLE changing ADD COLUMN b text")
	current, err = f.db.Current(f.Context(), t)
	require.NoError(f, err)
	require.NotNil(f, current.Shape.Field("b"))
	require.Nil(f, current.Lookup("b"))

	for _, change := range []string{"ALTER TABLE changing DROP COLUMN a", "DROP TABLE changing"} {
		f.exec("suite", change)
		_, err = f.db.Current(f.Context(), current)
		require.ErrorIs(f, err, table.ErrSchemaChanged, change)
	}
}
