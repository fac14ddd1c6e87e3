package mysql

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOldServersAreRefusedByName(t *testing.T) {
	for version, want := range map[string]*flavor{"8.4.2": mySQL, "9.0.1-log": mySQL, "10.11.2-MariaDB": mariaDB, "11.4.5-MariaDB-log": mariaDB} {
		got, err := flavorOf(version)
		require.NoError(t, err)
		assert.Same(t, want, got, version)
	}
	for version, want := range map[string]string{
		"8.0.40":          "the database is MySQL 8.0.40, and mergeq needs MySQL 8.4 or later",
		"10.6.21-MariaDB": "the database is MariaDB 10.6.21-MariaDB, and mergeq needs MariaDB 10.11 or later",
	} {
		_, err := flavorOf(version)
		assert.EqualError(t, err, want)
	}
}
