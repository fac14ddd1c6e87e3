package mysql

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheTriggerRightIsReadFromGrants(t *testing.T) {
	for grants, want := range map[string]bool{
		"GRANT ALL PRIVILEGES ON *.* TO `u`@`%`":                                      true,
		"GRANT SELECT, TRIGGER ON `my\\_app`.* TO `u`@`%`":                            true,
		"GRANT TRIGGER, UPDATE (`a`) ON `my_app`.`t` TO `u`@`%`":                      true,
		"GRANT TRIGGER ON `my_app`.`other` TO `u`@`%`":                                false,
		"GRANT TRIGGER ON `my`.* TO `u`@`%`":                                          false,
		"GRANT USAGE ON *.* TO `u`@`%`;GRANT `TRIGGER`@`%` TO `u`@`%`":                false,
		"GRANT TRIGGER ON *.* TO `u`@`%`;REVOKE TRIGGER ON `my_app`.* FROM `u`@`%`":   false,
		"GRANT TRIGGER ON `my%`.* TO `u`@`%`;GRANT SELECT ON `my\\_app`.* TO `u`@`%`": false,
	} {
		require.Equal(t, want, grantsTrigger(strings.Split(grants, ";"), tableName{database: "my_app", table: "t"}), grants)
	}
}
