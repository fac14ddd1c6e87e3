package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	gomysql "github.com/go-sql-driver/mysql"

	"mergeq/database/backend"
	"mergeq/table"
)

// These are the servers' error numbers. Their SQLSTATEs say too little: 23000 is also an ambiguous column.
// The two servers share the numbers below 1900 and from 3000 to 3060, and have gone their own ways with the rest.
const (
	erRecordChanged       = 1020
	erDatabaseDenied      = 1044
	erNullInNotNull       = 1048
	erUnknownColumn       = 1054
	erDuplicate           = 1062
	erRowTooLarge         = 1118
	erTableDenied         = 1142
	erColumnDenied        = 1143
	erUnknownTable        = 1146
	erTooManyRows         = 1172
	erDuringCommit        = 1180
	erLockWait            = 1205
	erLockTableFull       = 1206
	erDeadlock            = 1213
	erNoParentUnnamed     = 1216
	erHasChildUnnamed     = 1217
	erRightDenied         = 1227
	erNullToNotNull       = 1263
	erOutOfRange          = 1264
	erTruncated           = 1265
	erOptionPrevents      = 1290
	erWrongValue          = 1292
	erInvalidCharacters   = 1300
	erResultTooLarge      = 1301
	erNoSavepoint         = 1305
	erNoDefault           = 1364
	erDivisionByZero      = 1365
	erWrongValueForColumn = 1366
	erIllegalValue        = 1367
	erTooLong             = 1406
	erWrongValueForType   = 1411
	erDefinitionChanged   = 1412
	erBadGeometry         = 1416
	erTimeOverflow        = 1441
	erHasChild            = 1451
	erNoParent            = 1452
	erNoPartition         = 1526
	erDuplicateNamed      = 1586
	erSignalNotFound      = 1643
	erSignal              = 1644
	erStatementBinlog     = 1665
	erResultOutOfRange    = 1690
	erCascadeDuplicate    = 1761
	erCascadeDuplicateAny = 1762
	erReadOnlyTransaction = 1792
	erReadOnlyMode        = 1836
	erDuplicateUnnamed    = 1859
	erCascadeTooDeep      = 3008

	erMySQLRolledBack       = 3101
	erMySQLInvalidJSON      = 3140
	erMySQLInvalidJSONParam = 3141
	erMySQLJSONTooDeep      = 3157
	erMySQLNoWait           = 3572
	erMySQLIndexTruncated   = 3751
	erMySQLIndexOutOfRange  = 3752
	erMySQLCheck            = 3819
	erMySQLCannotConvert    = 3854
	erMySQLIndexBadJSON     = 3903
	erMySQLIndexJSONRange   = 3904
	erMySQLIndexTooLong     = 3907
	erMySQLParamConversion  = 3988

	erMariaDBCannotConvert = 1977
	erMariaDBCheck         = 4025
)

// errorNumber returns the number of an error from the server, or 0. It is erSignal for whatever number a SIGNAL chose.
func errorNumber(err error) uint16 {
	e, ok := errors.AsType[*gomysql.MySQLError](err)
	if !ok {
		return 0
	}
	if string(e.SQLState[:2]) == "45" {
		return erSignal
	}
	return e.Number
}

// explain adds what an error means to package database, or its cure. Every statement's error passes through it.
func explain(err error) error {
	switch errorNumber(err) {
	case erLockWait, erMySQLNoWait:
		return fmt.Errorf("%w: %w", backend.ErrLocked, err)
	case erDeadlock, erRecordChanged, erDefinitionChanged, erMySQLRolledBack:
		return fmt.Errorf("%w: %w", backend.ErrConflict, err)
	case erStatementBinlog:
		return fmt.Errorf("the database's binlog_format is STATEMENT: set it to ROW or MIXED: %w", err)
	}
	switch {
	case errors.Is(err, gomysql.ErrInvalidConn):
		return fmt.Errorf("the connection to the database was lost: %w", err)
	case errors.Is(err, gomysql.ErrPktTooLarge):
		return fmt.Errorf("a statement is too large: raise the database's max_allowed_packet: %w", err)
	}
	return err
}

// mayEndTransaction reports whether the server may have rolled back more than the statement.
// A wait for a lock does so under innodb_rollback_on_timeout.
func mayEndTransaction(err error) bool {
	switch errorNumber(err) {
	case erLockTableFull, erDuringCommit, erNoSavepoint:
		return true
	}
	return errors.Is(err, backend.ErrConflict) || errors.Is(err, backend.ErrLocked)
}

// isReadOnly also holds if the connection has kept a setting that forbids writes, which a new one may not have.
func isReadOnly(err error) bool {
	switch errorNumber(err) {
	case erOptionPrevents, erReadOnlyTransaction, erReadOnlyMode, erStatementBinlog:
		return true
	}
	return false
}

func isDenied(err error) bool {
	switch errorNumber(err) {
	case erDatabaseDenied, erTableDenied, erColumnDenied, erRightDenied:
		return true
	}
	return false
}

// meansChangedValue reports whether a warning says that a value was cut, clamped or replaced.
func meansChangedValue(number uint16) bool {
	switch number {
	case erNullInNotNull, erNullToNotNull, erNoDefault, erOutOfRange, erTruncated, erTooLong, erWrongValue, erWrongValueForColumn,
		erIllegalValue, erInvalidCharacters, erResultTooLarge, erMySQLCannotConvert, erMariaDBCannotConvert:
		return true
	}
	return false
}

// classify tells a row's fault from the database's. An unknown number is the database's, because stopping loses nothing.
func classify(err error) error {
	e, ok := errors.AsType[*gomysql.MySQLError](err)
	if !ok {
		return err
	}
	number := errorNumber(err)
	switch number {
	case erUnknownTable, erUnknownColumn:
		return fmt.Errorf("%w: %w", table.ErrSchemaChanged, err)
	case erSignal, erSignalNotFound, erTooManyRows:
		return refusal(backend.Trigger, e, e.Message, "")
	case erDuplicate, erDuplicateNamed, erDuplicateUnnamed:
		return duplicateRefusal(e)
	case erHasChild, erNoParent, erHasChildUnnamed, erNoParentUnnamed:
		return foreignKeyRefusal(e)
	case erCascadeDuplicate, erCascadeDuplicateAny:
		return refusal(backend.ForeignKey, e, "A foreign key's cascade would make a duplicate entry", "")
	case erCascadeTooDeep:
		return refusal(backend.ForeignKey, e, e.Message, "")
	}
	if isAboutOwnValues(number, string(e.SQLState[:])) {
		return valueRefusal(e)
	}
	return err
}

func isAboutOwnValues(number uint16, sqlState string) bool {
	switch number {
	case erResultTooLarge:
		return false // The cure is a larger max_allowed_packet.
	case erMariaDBCheck:
		return sqlState == "23000" // MySQL has given the number to something else.
	case erRowTooLarge, erDivisionByZero, erWrongValueForType, erBadGeometry, erTimeOverflow, erNoPartition, erResultOutOfRange,
		erMySQLCheck, erMySQLInvalidJSON, erMySQLInvalidJSONParam, erMySQLJSONTooDeep, erMySQLParamConversion,
		erMySQLIndexTruncated, erMySQLIndexOutOfRange, erMySQLIndexBadJSON, erMySQLIndexJSONRange, erMySQLIndexTooLong:
		return true
	default:
		return meansChangedValue(number)
	}
}

func refusal(fault backend.Fault, e *gomysql.MySQLError, reason, tableName string) error {
	return &backend.Refusal{Fault: fault, Reason: fmt.Sprintf("%s (error %d)", reason, e.Number), Table: tableName}
}

// inBackticks matches a quoted name in a message, and captures what is between the quotes.
const inBackticks = "`((?:[^`]|``)*)`"

var (
	// The value comes first and may hold anything, so this matches the last "for key".
	duplicateMessage  = regexp.MustCompile(`(?s)^.* for key ('.*')$`)
	foreignKeyMessage = regexp.MustCompile(`^[^(]*\(` + inBackticks + `\.` + inBackticks + `, CONSTRAINT ` + inBackticks)
	// MariaDB ends some messages with a table, or a table and its column.
	qualifiedName = regexp.MustCompile(` for (?:column )?` + inBackticks + `\.` + inBackticks + `(?:\.` + inBackticks + `)?$`)
	// rowNumber is a row's place in mergeq's statement, which means nothing to the write's author.
	rowNumber = regexp.MustCompile(` at row \d+$`)
	// quotedValue matches a message that quotes the value which it is about, and captures the text on both sides of that.
	quotedValue = regexp.MustCompile(`(?s)^([^'"]*(?:value|string)):? '(?:.*'( (?:for column|for function|from) .*)|.*)$`)
)

func unescapeBackticks(name string) string { return strings.ReplaceAll(name, "``", "`") }

// duplicateRefusal leaves out the value, which can show columns that are not declared.
func duplicateRefusal(e *gomysql.MySQLError) error {
	reason := "Duplicate entry for a unique constraint"
	if match := duplicateMessage.FindStringSubmatch(e.Message); match != nil {
		reason = "Duplicate entry for the unique constraint " + match[1]
	}
	return refusal(backend.Uniqueness, e, reason, "")
}

// foreignKeyRefusal leaves out the key's definition, which names another table's columns.
// The server names no table if the user has no rights on it.
func foreignKeyRefusal(e *gomysql.MySQLError) error {
	reason, _, _ := strings.Cut(e.Message, " (")
	match := foreignKeyMessage.FindStringSubmatch(e.Message)
	if match == nil {
		return refusal(backend.ForeignKey, e, reason, "")
	}
	return refusal(backend.ForeignKey, e, reason+": `"+match[3]+"`", unescapeBackticks(match[2]))
}

// valueRefusal leaves out the value, which a trigger may have read from another table.
func valueRefusal(e *gomysql.MySQLError) error {
	reason := rowNumber.ReplaceAllString(e.Message, "")
	reason = quotedValue.ReplaceAllString(reason, "$1$2")
	if e.Number == erResultOutOfRange {
		reason, _, _ = strings.Cut(reason, " in '") // The rest is the expression, which may be a trigger's.
	}
	if e.Number == erMariaDBCheck {
		reason = "CHECK " + reason // MariaDB says only "CONSTRAINT".
	}
	var tableName string
	if match := qualifiedName.FindStringSubmatch(reason); match != nil {
		tableName = unescapeBackticks(match[2])
	}
	return refusal(backend.OwnValues, e, reason, tableName)
}

// isOutOfNumbers reports whether a statement that left the primary key to AUTO_INCREMENT failed because that is used up.
// MySQL then repeats its last number, and reports a duplicate. Every new row would fail alike, so it is no row's fault.
func isOutOfNumbers(t *table.Table, columns []int, err error) bool {
	e, ok := errors.AsType[*gomysql.MySQLError](err)
	if !ok || errorNumber(err) != erDuplicate || len(t.Shape.PrimaryKey) != 1 {
		return false
	}
	key := t.Shape.Field(t.Shape.PrimaryKey[0])
	if key == nil || !key.Identity || slices.Contains(columnNames(t, columns), key.Name) {
		return false
	}
	last := uint64(math.MaxUint64) >> (64 - cmp.Or(key.Bits, 64))
	if !key.Unsigned {
		last /= 2
	}
	return e.Message == fmt.Sprintf("Duplicate entry '%d' for key '%s.PRIMARY'", last, nameOf(t.Shape).table)
}

// bareName matches the name of a column, an index or a constraint in a reason that does not say which table that is in.
var bareName = regexp.MustCompile(`(?s)^(?:.*for (?:column|the unique constraint|functional index)|Column|Field|Check constraint) '(.*)'`)

// classifyIn is classify for a statement that writes to a table. A trigger's statement on another table can fail too,
// and the servers often do not say so. A reason that names anything but the table's own is therefore reworded.
func (s *session) classifyIn(ctx context.Context, shape *table.Shape, err error) error {
	err = classify(err)
	refused, ok := errors.AsType[*backend.Refusal](err)
	if !ok || refused.Table != "" || refused.Fault == backend.Trigger {
		return err
	}
	match := bareName.FindStringSubmatch(refused.Reason)
	if match == nil || shape.Field(match[1]) != nil {
		return err
	}
	names, lookUpErr := s.namesIn(ctx, shape)
	if lookUpErr != nil {
		return lookUpErr
	}
	if slices.Contains(names, match[1]) {
		return err
	}
	return &backend.Refusal{Fault: refused.Fault, Reason: "the write breaks a constraint of another table"}
}

// namesIn returns the names of a table's constraints and indexes, both alone and after the table's, as messages have them.
// It asks once in a session, since one bad write can be refused many times while it is narrowed down.
func (s *session) namesIn(ctx context.Context, shape *table.Shape) ([]string, error) {
	if names, ok := s.constraintNames[shape.QuotedName]; ok {
		return names, nil
	}
	const query = `SELECT constraint_name FROM information_schema.table_constraints WHERE table_schema = ? AND table_name = ?
		UNION ALL SELECT index_name FROM information_schema.statistics WHERE table_schema = ? AND table_name = ?`
	own := nameOf(shape)
	found, err := backend.Collect(ctx, s, backend.ScanValue[string], query, own.database, own.table, own.database, own.table)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, name := range found {
		names = append(names, name, own.table+"."+name)
	}
	s.constraintNames[shape.QuotedName] = names
	return names, nil
}
