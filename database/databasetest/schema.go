package databasetest

import (
	"github.com/stretchr/testify/require"

	"mergeq/database"
	"mergeq/table"
)

func shapesAreDescribed(f *fixture) {
	folderName, fileName := "folder", "file"
	if f.features.NamesIgnoreCase {
		folderName, fileName = "FOLDER", "FILE"
	}
	f.exec(`CREATE TABLE folder (id integer PRIMARY KEY, parent integer,
			FOREIGN KEY (parent) REFERENCES folder (id) ON DELETE CASCADE);
		CREATE TABLE file (folder integer, name varchar(9) NOT NULL DEFAULT 'new', hash varchar(9) UNIQUE, size numeric(5,2),
			PRIMARY KEY (name, folder), FOREIGN KEY (folder) REFERENCES ` + folderName + ` (id))`)
	if f.features.PartialIndexes {
		f.exec("CREATE UNIQUE INDEX partial ON file (size) WHERE size > 0; CREATE UNIQUE INDEX computed ON file (folder, lower(name))")
	}
	folder, file := f.bind("folder"), f.bind(fileName)
	require.Equal(f, []string{"name", "folder"}, file.Key)
	require.ElementsMatch(f, [][]string{{"name", "folder"}, {"hash"}}, file.Shape.Unique)
	require.True(f, folder.Shape.SelfCascading)
	require.False(f, file.Shape.SelfCascading)

	name, size := file.Lookup("name"), file.Lookup("size")
	require.Equal(f, []any{table.Text, 9, true, table.S("new")}, []any{name.Type, name.Length, name.NotNull, name.Initial})
	require.Equal(f, []any{table.Decimal, 5, 2, table.NullValue}, []any{size.Type, size.Precision, size.Scale, size.Initial})

	links, err := f.db.Links(f.Context(), folder.Shape)
	require.NoError(f, err)
	require.ElementsMatch(f, []database.Link{
		{Child: folder.Shape.QuotedName, Parent: folder.Shape.QuotedName},
		{Child: file.Shape.QuotedName, Parent: folder.Shape.QuotedName},
	}, links)

	ownTable := f.ownTable("suite", "tables")
	f.commit(func(tx *database.Tx) {
		_, err := tx.Describe(f.Context(), "missing")
		require.ErrorIs(f, err, database.ErrNoTable)
		_, err = tx.Describe(f.Context(), ownTable)
		require.ErrorAs(f, err, new(*table.DefinitionError))
	})
}

func changedTableIsBound(f *fixture) {
	f.exec("CREATE TABLE changing (k integer PRIMARY KEY, a text)")
	t := f.bind("changing")
	current, err := f.db.Current(f.Context(), t)
	require.NoError(f, err)
	require.Same(f, t, current)

	f.exec("ALTER TABLE changing ADD COLUMN b text")
	current, err = f.db.Current(f.Context(), t)
	require.NoError(f, err)
	require.NotNil(f, current.Shape.Field("b"))
	require.Nil(f, current.Lookup("b"))

	for _, change := range []string{"ALTER TABLE changing DROP COLUMN a", "DROP TABLE changing"} {
		f.exec(change)
		_, err = f.db.Current(f.Context(), current)
		require.ErrorIs(f, err, table.ErrSchemaChanged, change)
	}
}

func tablesAreCreated(f *fixture) {
	const odd = "a \"b\" `c` $1 own.d"
	d := table.Definition{Target: "created", Key: []string{"order"}}
	d.Columns = []table.ColumnDefinition{{Name: "order", Type: table.Text}}
	f.commit(func(tx *database.Tx) {
		shape, err := tx.CreateTable(f.Context(), &d)
		require.NoError(f, err)
		require.Equal(f, d.Key, shape.PrimaryKey)
		require.True(f, shape.Field("order").NotNull)

		d.Columns = append(d.Columns, table.ColumnDefinition{Name: odd, Type: table.Int})
		shape, err = tx.AddColumns(f.Context(), &d, shape)
		require.NoError(f, err)
		require.Equal(f, table.Int, shape.Field(odd).Type)

		dialect := f.engine("suite").Dialect()
		require.True(f, dialect.IsNamed(shape, "created"))
		require.False(f, dialect.IsNamed(shape, "eated"))
	})
	t := f.bind("created")
	f.store(t, table.Changes{Inserted: []table.Row{{s("k"), n(1)}}})
	f.store(t, table.Changes{Changed: []table.Row{{s("k"), n(2)}}})
	unchanged := f.store(t, table.Changes{Changed: []table.Row{{s("k"), n(2)}}})
	require.EqualValues(f, 1, unchanged.Changed, "a row counts though no value differs")
	require.Equal(f, []table.Row{{s("k"), n(2)}}, f.rows(t, 10))
}
