package main

import (
	"fmt"

	"mergeq/httpapi/access"
)

type tokenCommand struct {
	Scopes []string `required:"" placeholder:"SCOPE" help:"What the token may do: write, read, update, monitor or admin."`
	Tables []string `placeholder:"TABLE" help:"Limit the token to these tables."`
	Rate   string   `placeholder:"N/s" help:"Limit the token to so many writes a second (N/s), minute (N/m) or hour (N/h), on each server."`
	Public bool     `help:"For a write token that anyone may see, as in a web page: it cannot read definitions or rejects, or wait for an update."`
}

func (*tokenCommand) Help() string {
	return `The first word of the line is the secret that clients send.

Examples:

    mergeq token --scopes write --tables page_stats >> tokens
    mergeq token --scopes write --tables clicks --public --rate 500/s >> tokens`
}

func (c *tokenCommand) Run() error {
	line, err := access.NewLine(access.Rights{Scopes: c.Scopes, Tables: c.Tables, Rate: c.Rate, Public: c.Public})
	if err != nil {
		return err
	}
	_, err = fmt.Println(line)
	return err
}
