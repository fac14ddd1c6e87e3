package main

import (
	"cmp"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mergeq/database"
	"mergeq/database/mysql"
	"mergeq/database/mysql/mysqlurl"
	"mergeq/database/postgres"
	"mergeq/database/sqlite"
	"mergeq/offsetstore"
	"mergeq/offsetstore/memory"
	"mergeq/offsetstore/redis"
	"mergeq/queue"
	"mergeq/queue/embedded"
	"mergeq/queue/kafka"
	"mergeq/service"
	"mergeq/service/catalog"
	"mergeq/table"
)

// backEndFlags are the flags that choose the queue, the offset store and the database.
type backEndFlags struct {
	DataDir     string `env:"MERGEQ_DATA_DIR" placeholder:"DIR" help:"Folder for the embedded queue and database (default: mergeq-data)."`
	Database    string `env:"MERGEQ_DATABASE" placeholder:"URL" help:"postgres://…, mysql://… (also for MariaDB) or sqlite:PATH (default: SQLite in the data folder)."`
	Kafka       string `env:"MERGEQ_KAFKA" placeholder:"HOST:PORT,…" help:"Kafka brokers (default: the embedded queue)."`
	KafkaConfig string `env:"MERGEQ_KAFKA_CONFIG" placeholder:"FILE" help:"File of librdkafka properties, for TLS and SASL."`
	Redis       string `env:"MERGEQ_REDIS" placeholder:"URL" help:"redis://… or rediss://… (default: offsets in memory)."`
	Namespace   string `env:"MERGEQ_NAMESPACE" default:"mergeq" help:"Prefix of topics and Redis keys, and the schema or prefix of mergeq's own tables."`
}

const defaultDataDir = "mergeq-data"

// open opens the back ends, and returns them as the configuration of a service.
// It adds each to opened, which the caller closes even after an error.
func (f *backEndFlags) open(log *slog.Logger, opened *closers) (service.Config, error) {
	dir := cmp.Or(f.DataDir, defaultDataDir)
	chosen, err := f.chooseDatabase(dir)
	if err != nil {
		return service.Config{}, err
	}
	if err := f.check(chosen); err != nil {
		return service.Config{}, err
	}
	config := service.Config{Namespace: f.Namespace, Log: log}

	config.Queue, err = f.openQueue(dir, log)
	if err != nil {
		return service.Config{}, err
	}
	opened.add(config.Queue)

	engine, err := chosen.open()
	if err != nil {
		return service.Config{}, err
	}
	config.DB = database.New(engine)
	opened.add(config.DB)

	offsets, catalogCopy, err := f.openOffsets(dir)
	if err != nil {
		return service.Config{}, err
	}
	config.Offsets = offsets
	opened.add(offsets)
	// The copy lets a server start while its database is down, which a local file never is.
	if chosen.isRemote() {
		config.CatalogCopy = catalogCopy
	}

	config.Site, err = f.site(dir, chosen)
	if err != nil {
		return service.Config{}, err
	}
	return config, nil
}

// check refuses flags that do not go together.
func (f *backEndFlags) check(chosen databaseChoice) error {
	if chosen.isRemote() && f.Kafka == "" && f.DataDir == "" {
		return errors.New("writes would be queued on this machine's disk: give --kafka, or a --data-dir that will last")
	}
	if f.KafkaConfig != "" && f.Kafka == "" {
		return errors.New("--kafka-config needs --kafka")
	}
	return table.CheckName(f.Namespace)
}

// A databaseChoice is the database that --database names, not yet opened. It has either a file or a locate function.
type databaseChoice struct {
	open func() (database.Engine, error)
	// file is the path of a database that lives in a local file.
	file string
	// locate returns the host:port of each server of a remote database, and the database's name.
	locate func() (servers []string, name string, err error)
}

func (d databaseChoice) isRemote() bool { return d.locate != nil }

// chooseDatabase reads --database. It is the one place that knows which databases there are, so a new one is a case here.
func (f *backEndFlags) chooseDatabase(dir string) (databaseChoice, error) {
	switch {
	case strings.HasPrefix(f.Database, "postgres://"), strings.HasPrefix(f.Database, "postgresql://"):
		return databaseChoice{
			open:   func() (database.Engine, error) { return postgres.Open(f.Database, f.Namespace) },
			locate: func() ([]string, string, error) { return postgres.Locate(f.Database) },
		}, nil

	case mysqlurl.IsURL(f.Database):
		return databaseChoice{
			open:   func() (database.Engine, error) { return mysql.Open(f.Database, f.Namespace) },
			locate: func() ([]string, string, error) { return mysqlurl.Locate(f.Database) },
		}, nil

	case strings.HasPrefix(f.Database, "sqlite:") && f.Database != "sqlite:":
		file := strings.TrimPrefix(f.Database, "sqlite:")
		open := func() (database.Engine, error) { return sqlite.Open(file, f.Namespace) }
		return databaseChoice{open: open, file: file}, nil

	case f.Database == "":
		file := filepath.Join(dir, "tables.db")
		open := func() (database.Engine, error) {
			if err := os.MkdirAll(dir, 0o700); err != nil {
				return nil, err
			}
			return sqlite.Open(file, f.Namespace)
		}
		return databaseChoice{open: open, file: file}, nil

	default:
		return databaseChoice{}, errors.New("--database must be postgres://…, mysql://… (also for MariaDB) or sqlite:PATH")
	}
}

func (f *backEndFlags) openQueue(dir string, log *slog.Logger) (queue.Queue, error) {
	if f.Kafka == "" {
		return embedded.Open(dir)
	}
	return kafka.Open(kafka.Config{Brokers: f.Kafka, PropertiesFile: f.KafkaConfig, Group: f.Namespace, Log: log})
}

// openOffsets returns the offset store, and a place for the copy of the catalog that outlasts a restart.
func (f *backEndFlags) openOffsets(dir string) (offsetstore.Store, catalog.Copy, error) {
	if f.Redis == "" {
		return memory.New(), catalog.File(filepath.Join(dir, "catalog.json")), nil
	}
	store, err := redis.Open(f.Redis, f.Namespace)
	if err != nil {
		return nil, nil, err
	}
	return store, store, nil
}

// closers holds what a command has opened.
type closers []io.Closer

func (cs *closers) add(c io.Closer) { *cs = append(*cs, c) }

// Close closes them all, the last one first.
func (cs *closers) Close() error {
	var errs []error
	for _, c := range slices.Backward(*cs) {
		errs = append(errs, c.Close())
	}
	return errors.Join(errs...)
}
