package httpapi

import (
	"mergeq/service/admin"
	"mergeq/service/catalog"
	"mergeq/service/fault"
	"mergeq/table"
)

// As with a table, a stream is sent and read in package table's type, which a test holds to the client's.
type (
	// A streamList is client.StreamList.
	streamList struct {
		Streams []*streamDeclaration `json:"streams"`
	}
	// A streamDeclaration is both the answer and the request, so that an answer can be sent back.
	streamDeclaration struct {
		table.StreamDefinition
		Tables []string `json:"tables"`
	}
)

// DecodeStream decodes a stream's definition as a PUT does, so it takes what a GET gives. It also
// returns the tables which that lists. They declare nothing, since each table names its stream.
func DecodeStream(text []byte) (definition table.StreamDefinition, tables []string, err error) {
	var request streamDeclaration
	err = decodeSettings(text, &request, fault.InvalidDefinition)
	return request.StreamDefinition, request.Tables, err
}

// describeStream returns a shared stream's definition, with the dedup_window that is in force.
func (c *call) describeStream(stream *catalog.Stream) *streamDeclaration {
	return &streamDeclaration{StreamDefinition: stream.Router.StreamDefinition, Tables: c.knownTables(stream)}
}

func (a *API) listStreams(c *call) error {
	c.refreshCatalog()
	var list streamList
	for _, stream := range a.Service.Catalog.All() {
		if stream.Shared != nil && c.token.Reaches(stream.Name) {
			list.Streams = append(list.Streams, c.describeStream(stream))
		}
	}
	return c.ok(list)
}

func (a *API) getStream(c *call) error {
	c.refreshCatalog()
	stream, err := catalog.RequireDeclared(c.sharedStream())
	if err != nil {
		return err
	}
	return c.ok(c.describeStream(stream))
}

// sharedStream returns the shared stream that the path names, which may be withdrawn.
func (c *call) sharedStream() (*catalog.Stream, error) {
	stream, err := c.streamOrWithdrawn()
	if fault.Is(err, fault.FedByStream) || (err == nil && stream.Shared == nil) {
		return nil, fault.New(fault.NotFound, "%s is a table, and not a stream: use /v1/tables/%[1]s", c.table)
	}
	return stream, err
}

func (a *API) declareStream(c *call) error {
	options := admin.DeclareOptions{Force: c.query.flag("force"), Limited: c.token.Limited()}
	request := streamDeclaration{StreamDefinition: table.StreamDefinition{Name: c.table}}
	if err := c.readSettings(&request, fault.InvalidDefinition); err != nil {
		return err
	}
	if request.Name != c.table {
		return table.Unfit("the name in the body must be the one in the path, or left out")
	}

	stream, created, err := a.Service.Admin.DeclareStream(c.ctx, request.StreamDefinition, options)
	if err != nil {
		return err
	}
	a.Log.Info("stream declared", "stream", stream.Name)
	return c.replyDeclared(created, c.describeStream(stream))
}

func (a *API) withdrawStream(c *call) error {
	if _, err := c.sharedStream(); err != nil {
		return err
	}
	return a.withdraw(c, "stream")
}
