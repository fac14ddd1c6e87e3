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

// DecodeTable decodes a table's definition as a PUT does, so it takes the answer to one.
func DecodeTable(text []byte) (table.Definition, error) {
	var request declaration
	err := decodeSettings(text, &request, fault.InvalidDefinition)
	return request.Definition, err
}

func (a *API) listTables(c *call) error {
	c.refreshCatalog()
	var list tableList
	for _, t := range a.Service.Catalog.AllTables() {
		if c.token.Reaches(t.Name) {
			list.Tables = append(list.Tables, &t.Definition)
		}
	}
	return c.ok(list)
}

// refreshCatalog brings the cache up to date for a list. If the database is down, the cache answers as it is.
func (c *call) refreshCatalog() {
	ctx, cancel := context.WithTimeout(c.ctx, listTimeout)
	defer cancel()
	_ = c.api.Service.Catalog.Refresh(ctx)
}

func (a *API) getTable(c *call) error {
	t, err := a.Service.Catalog.FreshTable(c.ctx, c.table)
	if err != nil {
		t = a.Service.Catalog.CachedTable(c.table) // If the database is down, the cache answers.
	}
	if t == nil {
		return err
	}
	return c.ok(&t.Definition)
}

// getArrays tells a client that converts CSV itself what a definition does not: where {a,b} is an array.
func (a *API) getArrays(c *call) error {
	t, err := a.Service.Catalog.GetTable(c.ctx, c.table)
	if err != nil {
		return err
	}
	arrays := map[string]string{}
	for column, itemType := range t.Arrays() {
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
	if err := a.checkLimitedToken(c, &request.Definition); err != nil {
		return err
	}

	stream, created, err := a.Service.Admin.Declare(c.ctx, request.Definition, options)
	if err != nil {
		return err
	}
	a.Log.Info("table declared", "table", c.table)
	t := stream.Table(c.table)
	return c.replyDeclared(created, &declaration{Definition: t.Definition, Warnings: t.Warnings()})
}

func (c *call) replyDeclared(created bool, answer any) error {
	if created {
		return c.reply(http.StatusCreated, answer)
	}
	return c.ok(answer)
}

// checkLimitedToken keeps a token that is limited to some names from reaching any other through a definition.
// It must be for the table's stream too. It may keep the target that the table has, or give a new table that of its own name.
func (a *API) checkLimitedToken(c *call, definition *table.Definition) error {
	if !c.token.Limited() {
		return nil
	}
	streams := []string{definition.Stream}
	target := definition.Name
	if t := a.lastDefinition(c); t != nil {
		streams = append(streams, t.Stream)
		target = t.Target
	}
	for _, stream := range streams {
		if stream != "" && !c.token.Reaches(stream) {
			return fault.New(fault.Forbidden, "declaring this table needs a token that is for the stream %.80q too", stream)
		}
	}
	if cmp.Or(definition.Target, definition.Name) != target {
		return fault.New(fault.Forbidden, "a token that is limited to some tables cannot choose a target")
	}
	return nil
}

// lastDefinition returns the table that the path names, which may be withdrawn with its own stream, or nil.
func (a *API) lastDefinition(c *call) *table.Table {
	if stream, err := a.Service.Catalog.GetOrWithdrawn(c.ctx, c.table); err == nil {
		return stream.Own()
	}
	if fed, err := a.Service.Catalog.GetTable(c.ctx, c.table); err == nil {
		return fed.Table
	}
	return nil
}

func (a *API) withdrawTable(c *call) error {
	if stream, err := a.Service.Catalog.GetOrWithdrawn(c.ctx, c.table); err == nil && stream.Shared != nil {
		return fault.New(fault.NotFound, "%s is a stream, and not a table: use DELETE /v1/streams/%[1]s", c.table)
	}
	return a.withdraw(c, "table")
}

// withdraw withdraws or purges what the path names. The kind is "table" or "stream".
func (a *API) withdraw(c *call, kind string) error {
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
	a.Log.Info(kind+" withdrawn", kind, c.table, "purged", purge)
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
