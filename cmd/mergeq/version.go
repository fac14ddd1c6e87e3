package main

import (
	"fmt"
	"runtime"
)

// version is set by the linker in releases.
var version = "dev"

type versionCommand struct {
	JSON bool `help:"Print JSON, for scripts."`
}

func (c *versionCommand) Run() error {
	format := "mergeq %s (%s, %s)\n"
	if c.JSON {
		format = `{"version":%q,"go":%q,"platform":%q}` + "\n"
	}
	_, err := fmt.Printf(format, version, runtime.Version(), runtime.GOOS+"/"+runtime.GOARCH)
	return err
}
