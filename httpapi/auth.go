package httpapi

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"mergeq/client"
	"mergeq/httpapi/access"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/update"
)

// SetTokens replaces the tokens of a running API. It refuses an empty list, which would open the API to all.
// A token that stays keeps what it has used of its rate.
func (a *API) SetTokens(tokens access.Tokens) error {
	if len(tokens) == 0 {
		return errors.New("there is no token, and access control cannot be turned off without a restart")
	}
	a.tokens.Store(new(tokens.Succeeding(*a.tokens.Load())))
	return nil
}

// getToken tells callers what their own token may do, so that a page can offer only that.
func (a *API) getToken(c *call) error {
	var rights client.Rights
	for _, scope := range c.token.Scopes() {
		rights.Scopes = append(rights.Scopes, client.Scope(scope))
	}
	if c.token.Limited() {
		rights.Tables = new(c.token.Tables())
	}
	return c.ok(rights)
}

// authorize checks a call's token again. A long answer calls it as it goes on, since the token may have been revoked.
func (a *API) authorize(c *call) error {
	if err := a.authenticate(c); err != nil {
		return err
	}
	return c.checkRights()
}

// authenticate sets the call's token, or refuses a call that needs one and has none.
func (a *API) authenticate(c *call) error {
	tokens := *a.tokens.Load()
	if len(tokens) == 0 {
		c.token = access.Everything
		return a.checkLocal(c)
	}
	found, err := findCredential(tokens, c.r, c.route)
	if err != nil {
		return err
	}
	c.credential = found
	c.stranger = found.isExposed()
	return nil
}

// checkRights refuses a call unless its token allows its route and table.
func (c *call) checkRights() error {
	switch {
	case c.carrier == inURL && !c.token.OnlyWrites():
		return fault.New(fault.Forbidden, "a token in a URL must have only the scope write, since proxies and browsers keep URLs: "+
			`make one with "mergeq token --scopes write --public", and replace this one`)
	case c.token.Public() && !c.route.takesWrites():
		return fault.New(fault.Forbidden, "a public token can only send writes")
	case !c.token.Has(c.route.scopes...):
		return fault.New(fault.Forbidden, "this needs a token with one of the scopes %q", c.route.scopes)
	case c.table != "" && !c.token.Reaches(c.table):
		return fault.New(fault.Forbidden, "this token is limited to other tables or streams")
	}
	if c.token.Limited() {
		// An update may need related tables to go first. This caller must not run those outside their windows.
		c.ctx = update.RespectWindows(c.ctx)
	}
	return nil
}

// checkLocal keeps web pages away from a server without tokens. A page can send requests to loopback, and read
// the answers if it points its own name there. Those of a listed origin may write, but they are not given the
// admin's rights that local programs have, since any script in such a page would have them too.
func (a *API) checkLocal(c *call) error {
	switch {
	case !isLocalHost(c.r.Host):
		return fault.New(fault.Forbidden,
			"a server without tokens answers only to localhost and loopback addresses, not to %.80q", c.r.Host)
	case !isFromOtherSite(c.r):
		return nil
	case !slices.Contains(a.CORSOrigins, c.r.Header.Get("Origin")):
		return fault.New(fault.Forbidden,
			"a server without tokens refuses requests from other sites' pages, unless --cors-origin lists their origin")
	case !c.route.takesWrites():
		return fault.New(fault.Forbidden, "on a server without tokens, other sites' pages can only write: anything else needs tokens")
	}
	c.stranger = true
	return nil
}

func isLocalHost(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	address, _ := netip.ParseAddr(host) // A name gives the zero address, which is no loopback.
	return address.IsLoopback() || strings.EqualFold(host, "localhost")
}

// isFromOtherSite reports whether a browser says that a page of another origin sent the request.
// Unlike http.CrossOriginProtection, it does not exempt GET.
func isFromOtherSite(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	if site != "" && site != "same-origin" && site != "none" {
		return true
	}
	origin := r.Header.Get("Origin")
	_, originHost, _ := strings.Cut(origin, "://")
	return origin != "" && originHost != r.Host
}

// knownTables returns the names of the stream's tables that the call's token may know of.
func (c *call) knownTables(stream *catalog.Stream) []string {
	names := []string{}
	for _, t := range stream.Tables {
		if c.token.Reaches(stream.Name) || c.token.Reaches(t.Name) {
			names = append(names, t.Name)
		}
	}
	return names
}

// hiddenFailure stands in for the failure of a stream, which may quote the columns or values of any of its tables.
func hiddenFailure(stream string) string {
	return "the stream " + stream + " or one of its tables has a problem, which only a token for the stream is shown"
}

// hideFailure returns a stream's error as the call's token may see it.
func (c *call) hideFailure(stream string, err error) error {
	if c.token.Reaches(stream) {
		return err
	}
	f := fault.Of(err)
	switch f.Code {
	case fault.Unavailable, fault.SchemaChanged, fault.NeedsForce, fault.InvalidWrite, fault.InvalidDefinition:
		return &fault.Error{Code: f.Code, Err: errors.New(hiddenFailure(stream)), Facts: client.Problem{Applied: f.Facts.Applied}}
	default:
		return err // It is about the request or the log.
	}
}

// withoutOtherTables is hideFailure for the error of a call whose path may name a fed table.
// A declaration is left alone: it is checked against its stream only for a token that is for the stream.
func (c *call) withoutOtherTables(err error) error {
	if c.token == nil || !c.token.Limited() || c.route.method == http.MethodPut {
		return err
	}
	t := c.api.Service.Catalog.CachedTable(c.table)
	if t == nil {
		return err
	}
	return c.hideFailure(t.Stream.Name, err)
}
