package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"mergeq/client"
	"mergeq/service/admin"
	"mergeq/service/fault"
	"mergeq/table"
)

// listTimeout is how long a list of tables waits for the database, before the cache answers.
const listTimeout = 2 * time.Second

// A definition is sent and read as table.Definition, and not as client.Definition, because its types
// parse and check their own values. A test makes sure that the two have the same fields.
type (
	// A tableList is client.TableList.
	tableList struct {
		Tables []*table.Definition `json:"tables"`
	}
	// A declaration is the answer to a PUT. It is also the request, so that an answer can be sent back.
	declaration struct {
		table.Definition
		Warnings []string `json:"warnings,omitempty"`
	}
)

func (a *API) listTables(c *call) error {
	ctx, cancel := context.WithTimeout(c.ctx, listTimeout)
	defer cancel()
	_ = a.Service.Catalog.Refresh(ctx) // If the database is down, the cache answers.
	var list tableList
	for _, stream := range c.keepAllowed(a.Service.Catalog.All()) {
		list.Tables = append(list.Tables, &stream.Own().Definition)
	}
	return c.ok(list)
}

func (a *API) getTable(c *call) error {
	stream, err := a.Service.Catalog.Fresh(c.ctx, c.table)
	if err != nil {
		stream = a.Service.Catalog.Cached(c.table) // If the database is down, the cache answers.
	}
	if stream == nil {
		return err
	}
	return c.ok(&stream.Own().Definition)
}

// getArrays tells a client that converts CSV itself what a definition does not: where {a,b} is an array.
func (a *API) getArrays(c *call) error {
	stream, err := c.declaredStream()
	if err != nil {
		return err
	}
	arrays := map[string]string{}
	for column, itemType := range stream.Own().Arrays() {
		arrays[column] = string(itemType)
	}
	return c.ok(client.ArrayColumns{Arrays: arrays})
}

func (a *API) declareTable(c *call) error {
	options := admin.DeclareOptions{Force: c.query.flag("force"), Limited: c.token.Limited()}
	request := declaration{Definition: table.Definition{Name: c.table}}
	if err := c.readSettings(&request, fault.InvalidDefinition); err != nil {
		return err
	}
	if request.Name != c.table {
		return table.Unfit("the name in the body must be the one in the path, or left out")
	}
	if err := a.checkTarget(c, &request.Definition); err != nil {
		return err
	}

	stream, created, err := a.Service.Admin.Declare(c.ctx, request.Definition, options)
	if err != nil {
		return err
	}
	a.Log.Info("table declared", "table", stream.Name)
	answer := &declaration{Definition: stream.Own().Definition, Warnings: stream.Own().Warnings()}
	if created {
		return c.reply(http.StatusCreated, answer)
	}
	return c.ok(answer)
}

// checkTarget keeps a token that is limited to some tables from pointing one of them at any other.
// Such a token may keep the target that the table has, or give a new table the target of its own name.
func (a *API) checkTarget(c *call, definition *table.Definition) error {
	if !c.token.Limited() {
		return nil
	}
	allowed := definition.Name
	if stream, err := a.Service.Catalog.GetOrWithdrawn(c.ctx, definition.Name); err == nil {
		allowed = stream.Own().Target
	}
	if cmp.Or(definition.Target, definition.Name) != allowed {
		return fault.New(fault.Forbidden, "a token that is limited to some tables cannot choose a target")
	}
	return nil
}

func (a *API) withdrawTable(c *call) error {
	purge := c.query.flag("purge")
	force := c.query.flag("force")
	if force && !purge {
		c.query.refuse("force=true goes with purge=true, and drops the queued writes")
	}
	if c.query.err != nil {
		return c.query.err
	}

	var err error
	if purge {
		err = a.Service.Admin.Purge(c.ctx, c.table, force)
	} else {
		err = a.Service.Admin.Withdraw(c.ctx, c.table)
	}
	if err != nil {
		return err
	}
	a.Log.Info("table withdrawn", "table", c.table, "purged", purge)
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
