package mysqlurl_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"mergeq/database/mysql/mysqlurl"
)

func TestABadURLIsExplainedButNotQuoted(t *testing.T) {
	for url, want := range map[string]string{
		"mysql://u:hunter2%zz@db/app":                             "not valid",
		"mysql://u:hunter2@tcp(db:3306)/app":                      "not valid",
		"mysql://u:1?hunter2@db/app":                              "not valid",
		"mysql://u:1/hunter2@db/app":                              "not valid",
		"mysql://u:1#hunter2@db/app":                              "not valid",
		"mysql://u:hunter2@db":                                    "must name a user and a database",
		"mysql://db/app":                                          "must name a user and a database",
		"mysql://u@db/app?password=hunter2":                       `unknown option "password": the options are socket, ssl-mode,`,
		"mysql://u@db/app?ssl-mode=hunter2":                       "must be one of DISABLED,",
		"mysql://u@db/app?ssl-mode=REQUIRED&ssl-mode=DISABLED":    "one value",
		"mysql://u@db/app?ssl-ca=":                                "one value",
		"mysql://u@db/app?ssl-mode=VERIFY_CA":                     "needs ssl-ca",
		"mysql://u@db/app?ssl-mode=REQUIRED&ssl-ca=ca.pem":        "needs the ssl-mode VERIFY_CA",
		"mysql://u@db/app?ssl-ca=missing.pem":                     "no such file",
		"mysql://u@db/app?ssl-ca=mysqlurl.go":                     "no certificate",
		"mysql://u@db/app?ssl-cert=c":                             "both ssl-cert and ssl-key",
		"mysql://u@db/app?ssl-cert=c&ssl-key=k&ssl-mode=disabled": "another ssl-mode",
		"mysql://u@db/app?socket=/run/s":                          "with a socket",
		"mysql://u@db/app?connect-timeout=5s":                     "whole number",
	} {
		_, err := mysqlurl.DriverConfig(url)
		require.ErrorContains(t, err, want, url)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestLocate(t *testing.T) {
	for url, want := range map[string]string{
		"mysql://u:p%40@db/a%20b":            "db:3306 a b",
		"mysql2://u@[::1]:3307/app":          "[::1]:3307 app",
		"mariadb://u@/app?socket=%2Frun%2Fs": "/run/s app",
	} {
		servers, name, err := mysqlurl.Locate(url)
		require.NoError(t, err)
		assert.Equal(t, want, strings.Join(append(servers, name), " "))
	}
}
