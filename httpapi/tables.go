package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"mergeq/service/admin"
	"mergeq/service/fault"
	"mergeq/table"
)

// cacheAfter is how long a list of tables waits for the database.
const cacheAfter = 2 * time.Second

func (a *API) listTables(c *call) error {
	ctx, cancel := context.WithTimeout(c.ctx, cacheAfter)
	defer cancel()
	_ = a.Service.Catalog.Refresh(ctx) // If the database is down, the cache answers.
	var definitions []*table.Definition
	for _, t := range c.reached(a.Service.Catalog.All()) {
		definitions = append(definitions, &t.Table.Definition)
	}
	return c.ok(object{"tables": definitions}, nil)
}

func (a *API) getTable(c *call) error {
	t, err := a.Service.Catalog.Fresh(c.ctx, c.table)
	if err != nil {
		if t = a.Service.Catalog.Cached(c.table); t == nil {
			return err
		}
	}
	return c.ok(&t.Table.Definition, nil)
}

// A declaration is the answer to a PUT. It is also the request, so that an answer can be sent back.
type declaration struct {
	table.Definition
	Warnings []string `json:"warnings,omitempty"`
}

func (a *API) putTable(c *call) error {
	request, force := declaration{Definition: table.Definition{Name: c.table}}, c.flag("force")
	if err := c.readSettings(&request, fault.InvalidDefinition); err != nil {
		return err
	}
	d := request.Definition
	if d.Name != c.table {
		return table.Unfit("the name in the body must be the one in the path, or left out")
	}
	if err := a.checkTarget(c, &d); err != nil {
		return err
	}
	t, created, err := a.Service.Admin.Declare(c.ctx, d, admin.DeclareOptions{Force: force, Limited: c.token.Limited()})
	if err != nil {
		return err
	}
	a.Log.Info("table declared", "table", t.Name)
	answer := &declaration{t.Table.Definition, t.Table.Warnings()}
	if created {
		return c.reply(http.StatusCreated, answer)
	}
	return c.ok(answer, nil)
}

// checkTarget keeps a token that is limited to some tables from pointing one of them at any other.
func (a *API) checkTarget(c *call, d *table.Definition) error {
	if !c.token.Limited() {
		return nil
	}
	allowed := d.Name
	if t, err := a.Service.Catalog.GetOrWithdrawn(c.ctx, d.Name); err == nil {
		allowed = t.Table.Target
	}
	if cmp.Or(d.Target, d.Name) != allowed {
		return fault.New(fault.Forbidden, "a token that is limited to some tables cannot choose a target")
	}
	return nil
}

func (a *API) deleteTable(c *call) error {
	purge, force := c.flag("purge"), c.flag("force")
	if force && !purge {
		c.refuse("force=true goes with purge=true, and drops the queued writes")
	}
	err := c.err
	switch {
	case err != nil:
	case purge:
		err = a.Service.Admin.Purge(c.ctx, c.table, force)
	default:
		err = a.Service.Admin.Withdraw(c.ctx, c.table)
	}
	if err != nil {
		return err
	}
	a.Log.Info("table withdrawn", "table", c.table, "purged", purge)
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}
