package httpapi

import (
	"bytes"
	"errors"

	"mergeq/input/fields"
	"mergeq/input/sheet"
	"mergeq/input/spelling"
	"mergeq/service/fault"
	"mergeq/service/intake"
	"mergeq/table"
)

// csvRowGrowth is the memory that converting a row of CSV can take, in multiples of its size.
const csvRowGrowth = 8

// writeCSV converts CSV to JSON, and passes that to the intake.
func (a *API) writeCSV(c *call, request writeRequest) (intake.Receipt, error) {
	writes, err := c.csvToJSON(request)
	if invalid, ok := errors.AsType[*sheet.Error](err); ok {
		// The file may fit a definition that another server has just declared.
		if later := a.Service.Catalog.Recheck(c.ctx, request.stream); later != nil {
			request.stream = later
			return a.writeCSV(c, request)
		}
		return intake.Receipt{}, lineFault(invalid.Line, invalid.WriteError())
	}
	if err != nil {
		return intake.Receipt{}, err
	}
	defer writes.release()

	if err := writes.chargeUnlessSmall(intake.RecordMemory(request.stream, len(writes.data))); err != nil {
		return intake.Receipt{}, err
	}
	receipt, err := a.Service.Intake.Write(c.ctx, request.stream, request.withJSON(writes.data))
	if invalid, ok := errors.AsType[*table.WriteError](err); ok {
		return intake.Receipt{}, lineFault(lineOf(writes.data, invalid.Index), invalid)
	}
	return receipt, err
}

// csvToJSON returns a body, for the caller to release, that has each write on the line where its row was.
func (c *call) csvToJSON(request writeRequest) (*body, error) {
	options := sheet.Options{Options: request.spelling, Null: c.query.text("null")}
	if t := request.stream.Own(); t != nil {
		options.Arrays = t.Arrays()
	}
	csv := request.body.data
	rows, err := fields.OfRouter(request.stream.Router).ReadCSV(spelling.Text(bytes.NewReader(csv)), options)
	if err != nil {
		return nil, fault.New(fault.InvalidWrite, "%w", err)
	}
	writes := c.newBody()
	if err := writes.fillConverted(rows, csvRowGrowth*min(len(csv), sheet.MaxRow)); err != nil {
		writes.release()
		return nil, err
	}
	return writes, nil
}
