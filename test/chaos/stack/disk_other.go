//go:build !linux

package stack

import (
	"errors"
)

func mountTmpfs(string, uint64) error  { return errors.ErrUnsupported }
func resizeTmpfs(string, uint64) error { return errors.ErrUnsupported }
