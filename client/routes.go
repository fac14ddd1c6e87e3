package client

import (
	"context"
	"encoding/csv"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
)

// Rights returns what the client's token may do.
func (c *Client) Rights(ctx context.Context) (Answer[Rights], error) {
	return call[Rights](ctx, c, request{method: http.MethodGet, path: "/v1/token"})
}

// Tables lists the definitions of the tables that the token is for.
func (c *Client) Tables(ctx context.Context) (Answer[TableList], error) {
	return call[TableList](ctx, c, request{method: http.MethodGet, path: "/v1/tables"})
}

// Table returns a table's definition.
func (c *Client) Table(ctx context.Context, table string) (Answer[Definition], error) {
	return call[Definition](ctx, c, tableRequest(http.MethodGet, table, ""))
}

// Arrays lists the json columns of a table that are arrays in the database.
func (c *Client) Arrays(ctx context.Context, table string) (Answer[ArrayColumns], error) {
	return call[ArrayColumns](ctx, c, tableRequest(http.MethodGet, table, "/arrays"))
}

// Declare declares or changes a table. The definition is JSON, which the server checks. With force,
// a change is made even if the queued writes that it affects cannot be applied first.
func (c *Client) Declare(ctx context.Context, table string, definition []byte, force bool) (Answer[Definition], error) {
	r := tableRequest(http.MethodPut, table, "")
	r.body = definition
	r.setFlag("force", force)
	return call[Definition](ctx, c, r)
}

// Streams lists the definitions of the streams that the token is for. Tables' own streams are not among them.
func (c *Client) Streams(ctx context.Context) (Answer[StreamList], error) {
	return call[StreamList](ctx, c, request{method: http.MethodGet, path: "/v1/streams"})
}

// Stream returns a stream's definition.
func (c *Client) Stream(ctx context.Context, stream string) (Answer[StreamDefinition], error) {
	return call[StreamDefinition](ctx, c, streamRequest(http.MethodGet, stream))
}

// DeclareStream declares or changes a stream, as Declare does a table.
func (c *Client) DeclareStream(ctx context.Context, stream string, definition []byte, force bool) (Answer[StreamDefinition], error) {
	r := streamRequest(http.MethodPut, stream)
	r.body = definition
	r.setFlag("force", force)
	return call[StreamDefinition](ctx, c, r)
}

// WithdrawOptions say how much of a table to remove. Its rows always stay.
type WithdrawOptions struct {
	// Purge also removes the table's topic, rejects, idempotency keys and history.
	Purge bool
	// Force lets Purge drop writes that are still queued.
	Force bool
}

// Withdraw stops serving a table.
func (c *Client) Withdraw(ctx context.Context, table string, options WithdrawOptions) error {
	return c.withdraw(ctx, tableRequest(http.MethodDelete, table, ""), options)
}

// WithdrawStream stops serving a stream.
func (c *Client) WithdrawStream(ctx context.Context, stream string, options WithdrawOptions) error {
	return c.withdraw(ctx, streamRequest(http.MethodDelete, stream), options)
}

func (c *Client) withdraw(ctx context.Context, r request, options WithdrawOptions) error {
	r.setFlag("purge", options.Purge)
	r.setFlag("force", options.Force)
	_, err := c.read(ctx, r)
	return err
}

// MaxBody is the size of the largest body of writes that a server takes, packed or unpacked.
const MaxBody = 16 << 20

// WriteOptions say how to read and apply a request's writes.
type WriteOptions struct {
	// IdempotencyKey makes the request safe to send again.
	IdempotencyKey string
	// Wait asks for the writes to be applied before the answer, if that can be done now.
	Wait bool
	// DateOrder is "dmy" or "mdy", and says how to read a date such as 03/04/2024.
	DateOrder string
	// Decimal is "comma" or "point", and says how to read a number such as 1,234.
	Decimal string
	// AllErrors asks a refusal to list every bad write in its Invalid, and not only to name the first.
	AllErrors bool
}

// Write queues writes: a JSON object, an array of them, or NDJSON. It makes one request: a [Writer] batches and retries.
func (c *Client) Write(ctx context.Context, table string, writes []byte, options WriteOptions) (Answer[Receipt], error) {
	return call[Receipt](ctx, c, writeRequest(table, writes, options))
}

func writeRequest(table string, writes []byte, options WriteOptions) request {
	r := tableRequest(http.MethodPost, table, "/writes")
	r.body = writes
	r.idempotencyKey = options.IdempotencyKey
	r.setFlag("wait", options.Wait)
	r.setText("date_order", options.DateOrder)
	r.setText("decimal", options.Decimal)
	if options.AllErrors {
		r.setText("errors", "all")
	}
	return r
}

// UpdateOptions bound an update. The zero value applies all that is queued.
type UpdateOptions struct {
	// To and Partitions are only for the update of one table.
	To         Position
	Partitions []int
	MaxRecords int64
	// DryRun does the work, and rolls it back.
	DryRun bool
}

func (o UpdateOptions) addTo(r *request) {
	r.setText("to", o.To)
	r.setPartitions(o.Partitions)
	r.setNumber("max_records", o.MaxRecords)
	r.setFlag("dry_run", o.DryRun)
}

// Update merges a table's queued writes and applies them.
func (c *Client) Update(ctx context.Context, table string, options UpdateOptions) (Answer[Report], error) {
	r := tableRequest(http.MethodPost, table, "/update")
	options.addTo(&r)
	return call[Report](ctx, c, r)
}

// UpdateAll updates every table. A table that fails has an Error in its report, and does not stop the others.
func (c *Client) UpdateAll(ctx context.Context, options UpdateOptions) (Answer[ReportList], error) {
	r := request{method: http.MethodPost, path: "/v1/update"}
	options.addTo(&r)
	return call[ReportList](ctx, c, r)
}

// A HistoryQuery chooses a page of events. The zero value asks for the newest, of every kind.
type HistoryQuery struct {
	Kinds []EventKind
	Limit int64
	// Cursor is the Next of the page before.
	Cursor string
}

// History returns a page of a table's updates, seeks and other events, newest first.
func (c *Client) History(ctx context.Context, table string, query HistoryQuery) (Answer[History], error) {
	r := tableRequest(http.MethodGet, table, "/updates")
	for _, kind := range query.Kinds {
		r.addParameter("kind", string(kind))
	}
	r.setNumber("limit", query.Limit)
	r.setText("cursor", query.Cursor)
	return call[History](ctx, c, r)
}

// Depth returns a table's state and depth.
func (c *Client) Depth(ctx context.Context, table string) (Answer[Depth], error) {
	return call[Depth](ctx, c, tableRequest(http.MethodGet, table, "/depth"))
}

// Depths returns the state and depth of every table that the token is for.
func (c *Client) Depths(ctx context.Context) (Answer[DepthList], error) {
	return call[DepthList](ctx, c, request{method: http.MethodGet, path: "/v1/depth"})
}

// A RowQuery chooses rows. The zero value asks for the first page, or for a whole export.
type RowQuery struct {
	// Key holds a value for each column of the key, and asks for that row alone. Fewer values ask for the rows that begin with them.
	Key []string
	// Columns are those to show, in order. None means all.
	Columns []string
	// Pending merges the queued writes into the row of Key, which must be whole.
	Pending bool
	Limit   int64
	// Cursor is the Next of the page before.
	Cursor string
}

func (q RowQuery) request(table string) request {
	r := tableRequest(http.MethodGet, table, "/rows")
	r.setKey(q.Key)
	r.setText("columns", joinColumns(q.Columns))
	r.setFlag("pending", q.Pending)
	r.setNumber("limit", q.Limit)
	r.setText("cursor", q.Cursor)
	return r
}

// joinColumns returns names as a line of CSV.
func joinColumns(names []string) string {
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{names}) // A Builder takes any write.
	return strings.TrimSuffix(line.String(), "\n")
}

// Rows returns a page of rows, in key order. [ReadRows] goes through all pages.
func (c *Client) Rows(ctx context.Context, table string, query RowQuery) (Answer[RowPage], error) {
	return call[RowPage](ctx, c, query.request(table))
}

// ExportRows returns rows in the format "csv", "ndjson" or "xlsx", for the caller to read and close.
// If the server breaks the export off, a read fails before the end.
func (c *Client) ExportRows(ctx context.Context, table string, query RowQuery, format string) (io.ReadCloser, error) {
	r := query.request(table)
	r.setText("format", format)
	return c.open(ctx, r)
}

// A RecordQuery chooses records. The zero value asks for those that are not applied yet.
type RecordQuery struct {
	From, To   Position
	Partitions []int
	Limit      int64
	// Follow goes on sending records as they arrive.
	Follow bool
}

// A RecordLine is one line of what Records returns. After a failure midway, the last line has only Error.
type RecordLine struct {
	Record
	Error *Problem `json:"error,omitzero"`
}

// Records returns records from a table's queue, for the caller to read and close. Each line is a RecordLine.
func (c *Client) Records(ctx context.Context, table string, query RecordQuery) (io.ReadCloser, error) {
	r := tableRequest(http.MethodGet, table, "/records")
	r.setText("from", query.From)
	r.setText("to", query.To)
	r.setPartitions(query.Partitions)
	r.setNumber("limit", query.Limit)
	r.setFlag("follow", query.Follow)
	return c.open(ctx, r)
}

// Seek moves a table's offset without applying anything. The request's To is JSON: a position in quotes, or an offset.
// Unless it is forced, a seek that would skip or repeat records fails with a *Problem whose Expect shows the move.
func (c *Client) Seek(ctx context.Context, table string, seek SeekRequest) (Answer[SeekResult], error) {
	body, err := json.Marshal(seek)
	if err != nil {
		return Answer[SeekResult]{}, err
	}
	r := tableRequest(http.MethodPost, table, "/seek")
	r.body = body
	return call[SeekResult](ctx, c, r)
}

// Pause makes updates leave some partitions alone, or all if none is given. Writes are still queued.
func (c *Client) Pause(ctx context.Context, table string, partitions []int) (Answer[PauseResult], error) {
	r := tableRequest(http.MethodPost, table, "/pause")
	r.setPartitions(partitions)
	return call[PauseResult](ctx, c, r)
}

// Resume ends the pause of some partitions, or of all if none is given.
func (c *Client) Resume(ctx context.Context, table string, partitions []int) (Answer[PauseResult], error) {
	r := tableRequest(http.MethodPost, table, "/resume")
	r.setPartitions(partitions)
	return call[PauseResult](ctx, c, r)
}

// Trim removes the applied records from a table's queue.
func (c *Client) Trim(ctx context.Context, table string) (Answer[TrimResult], error) {
	return call[TrimResult](ctx, c, tableRequest(http.MethodPost, table, "/trim"))
}

// A RejectQuery chooses a page of rejects. The zero value asks for the first.
type RejectQuery struct {
	// Key holds a value for each column of the key, and asks only for the rejects of that row.
	Key   []string
	Limit int64
	// After is the ID that the page begins after.
	After int64
}

// Rejects returns a page of a table's rejects, oldest first.
func (c *Client) Rejects(ctx context.Context, table string, query RejectQuery) (Answer[RejectPage], error) {
	r := tableRequest(http.MethodGet, table, "/rejects")
	r.setKey(query.Key)
	r.setNumber("limit", query.Limit)
	r.setNumber("cursor", query.After)
	return call[RejectPage](ctx, c, r)
}

// RetryReject applies one reject again, or a correction in its place if that is not empty.
func (c *Client) RetryReject(ctx context.Context, table string, id int64, correction []byte) (Answer[RetryResult], error) {
	r := tableRequest(http.MethodPost, table, rejectRoute(id)+"/retry")
	r.body = correction
	return call[RetryResult](ctx, c, r)
}

// RetryRejects applies the rejects up to and including an ID again, or all if through is nil.
func (c *Client) RetryRejects(ctx context.Context, table string, through *int64) (Answer[RetryResult], error) {
	r := tableRequest(http.MethodPost, table, "/rejects/retry")
	r.setThrough(through)
	return call[RetryResult](ctx, c, r)
}

// DiscardReject drops one reject for good.
func (c *Client) DiscardReject(ctx context.Context, table string, id int64) error {
	_, err := c.read(ctx, tableRequest(http.MethodDelete, table, rejectRoute(id)))
	return err
}

// DiscardRejects drops the rejects up to and including an ID, or all if through is nil.
// With a key, it drops only those of that row.
func (c *Client) DiscardRejects(ctx context.Context, table string, through *int64, key []string) (Answer[DiscardResult], error) {
	r := tableRequest(http.MethodDelete, table, "/rejects")
	r.setThrough(through)
	r.setKey(key)
	return call[DiscardResult](ctx, c, r)
}

func rejectRoute(id int64) string { return "/rejects/" + strconv.FormatInt(id, 10) }
