package httpapi

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"mergeq/httpapi/access"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/service/update"
)

// SetTokens replaces the tokens of a running API. It refuses an empty list, which would open the API to all.
func (a *API) SetTokens(tokens access.Tokens) error {
	if len(tokens) == 0 {
		return errors.New("there is no token, and access control cannot be turned off without a restart")
	}
	a.tokens.Store(&tokens)
	return nil
}

// authorize sets the call's token, if that allows the route.
func (a *API) authorize(c *call) error {
	route, tokens := c.route, *a.tokens.Load()
	if route.scopes == nil {
		return nil
	}
	if len(tokens) == 0 {
		c.token = access.Everything
		return checkLocal(c.r)
	}
	if scheme, secret, _ := strings.Cut(c.r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		c.token = tokens.Find(strings.TrimSpace(secret))
	}
	switch {
	case c.token == nil:
		return fault.New(fault.Unauthorized, `send a valid token as "Authorization: Bearer SECRET"`)
	case !c.token.Has(route.scopes...):
		return fault.New(fault.Forbidden, "this needs a token with one of the scopes %q", route.scopes)
	case c.table != "" && !c.token.Reaches(c.table):
		return fault.New(fault.Forbidden, "this token is limited to other tables")
	case c.token.Limited():
		c.ctx = update.RespectWindows(c.ctx)
	}
	return nil
}

// checkLocal keeps web pages away from a server without tokens. A page can send requests
// to loopback, and read the answers if it points its own name there.
func checkLocal(r *http.Request) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	if address, _ := netip.ParseAddr(host); !address.IsLoopback() && !strings.EqualFold(host, "localhost") {
		return fault.New(fault.Forbidden, "a server without tokens answers only to localhost and loopback addresses, not to %.80q", r.Host)
	}
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	_, originHost, _ := strings.Cut(origin, "://")
	if site != "" && site != "same-origin" && site != "none" || origin != "" && originHost != r.Host {
		return fault.New(fault.Forbidden, "a server without tokens refuses requests from other sites' pages")
	}
	return nil
}

// reached removes the tables that the call's token is not for.
func (c *call) reached(tables []*catalog.Stream) []*catalog.Stream {
	return slices.DeleteFunc(tables, func(t *catalog.Stream) bool { return !c.token.Reaches(t.Name) })
}

// visible returns the tables that the call may watch and update: those of its token
// that are declared, or are withdrawn and have records left.
func (a *API) visible(c *call) []*catalog.Stream {
	return a.Service.Inspect.Active(c.ctx, c.reached(a.Service.Catalog.AllWithWithdrawn()))
}
