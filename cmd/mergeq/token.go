package main

import (
	"fmt"

	"mergeq/httpapi/access"
)

type tokenCommand struct {
	Scopes []string `required:"" placeholder:"SCOPE" help:"What the token may do: write, read, update, monitor or admin."`
	Tables []string `placeholder:"TABLE" help:"Limit the token to these tables."`
}

func (*tokenCommand) Help() string {
	return `The first word of the line is the secret that clients send.

Example:

    mergeq token --scopes write --tables page_stats >> tokens`
}

func (c *tokenCommand) Run() error {
	line, err := access.NewLine(c.Scopes, c.Tables)
	if err != nil {
		return err
	}
	_, err = fmt.Println(line)
	return err
}
