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
	"mergeq/database/postgres"
	"mergeq/database/sqlite"
	"mergeq/offsetstore/memory"
	"mergeq/offsetstore/redis"
	"mergeq/queue/embedded"
	"mergeq/queue/kafka"
	"mergeq/service"
	"mergeq/service/catalog"
	"mergeq/table"
)

// backEnds are the flags that choose the queue, the offset store and the database.
type backEnds struct {
	DataDir     string `env:"MERGEQ_DATA_DIR" placeholder:"DIR" help:"Folder for the embedded queue and database (default: mergeq-data)."`
	Database    string `env:"MERGEQ_DATABASE" placeholder:"URL" help:"postgres://… or sqlite:PATH (default: SQLite in the data folder)."`
	Kafka       string `env:"MERGEQ_KAFKA" placeholder:"HOST:PORT,…" help:"Kafka brokers (default: the embedded queue)."`
	KafkaConfig string `env:"MERGEQ_KAFKA_CONFIG" placeholder:"FILE" help:"File of librdkafka properties, for TLS and SASL."`
	Redis       string `env:"MERGEQ_REDIS" placeholder:"URL" help:"redis://… or rediss://… (default: offsets in memory)."`
	Namespace   string `env:"MERGEQ_NAMESPACE" default:"mergeq" help:"Prefix of topics and Redis keys, and the schema of mergeq's own tables."`
}

func (b *backEnds) usesPostgres() bool {
	return strings.HasPrefix(b.Database, "postgres://") || strings.HasPrefix(b.Database, "postgresql://")
}

func (b *backEnds) sqlitePath(dir string) string {
	return cmp.Or(strings.TrimPrefix(b.Database, "sqlite:"), filepath.Join(dir, "tables.db"))
}

func (b *backEnds) check() error {
	switch {
	case b.Database != "" && !b.usesPostgres() && (!strings.HasPrefix(b.Database, "sqlite:") || b.Database == "sqlite:"):
		return errors.New("--database must be postgres://… or sqlite:PATH")
	case b.usesPostgres() && b.Kafka == "" && b.DataDir == "":
		return errors.New("writes would be queued on this machine's disk: give --kafka, or a --data-dir that will last")
	case b.KafkaConfig != "" && b.Kafka == "":
		return errors.New("--kafka-config needs --kafka")
	}
	return table.CheckName(b.Namespace)
}

// closers closes what was opened, last first.
type closers []io.Closer

func (cs *closers) Close() (err error) {
	for _, c := range slices.Backward(*cs) {
		err = errors.Join(err, c.Close())
	}
	return err
}

// open adds each back end to opened, which the caller closes even after an error.
func (b *backEnds) open(log *slog.Logger, opened *closers) (config service.Config, err error) {
	if err := b.check(); err != nil {
		return config, err
	}
	config = service.Config{Namespace: b.Namespace, Log: log}
	dir := cmp.Or(b.DataDir, "mergeq-data")
	for _, open := range []func(string, *service.Config) (io.Closer, error){b.openQueue, b.openDatabase, b.openOffsets} {
		closer, err := open(dir, &config)
		if err != nil {
			return config, err
		}
		*opened = append(*opened, closer)
	}
	config.Site, err = b.site(dir)
	return config, err
}

func (b *backEnds) openQueue(dir string, config *service.Config) (_ io.Closer, err error) {
	if b.Kafka == "" {
		config.Queue, err = embedded.Open(dir)
	} else {
		config.Queue, err = kafka.Open(kafka.Config{Brokers: b.Kafka, PropertiesFile: b.KafkaConfig, Group: b.Namespace, Log: config.Log})
	}
	return config.Queue, err
}

func (b *backEnds) openDatabase(dir string, config *service.Config) (_ io.Closer, err error) {
	var engine database.Engine
	switch {
	case b.usesPostgres():
		engine, err = postgres.Open(b.Database, b.Namespace)
	case b.Database != "":
		engine, err = sqlite.Open(b.sqlitePath(dir), b.Namespace)
	default:
		if err = os.MkdirAll(dir, 0o700); err == nil {
			engine, err = sqlite.Open(b.sqlitePath(dir), b.Namespace)
		}
	}
	config.DB = database.New(engine)
	return config.DB, err
}

// openOffsets also places the copy of the catalog, which only a database that can be down needs.
func (b *backEnds) openOffsets(dir string, config *service.Config) (io.Closer, error) {
	var catalogCopy catalog.Copy = catalog.File(filepath.Join(dir, "catalog.json"))
	config.Offsets = memory.New()
	if b.Redis != "" {
		store, err := redis.Open(b.Redis, b.Namespace)
		if err != nil {
			return nil, err
		}
		config.Offsets, catalogCopy = store, store
	}
	if b.usesPostgres() {
		config.CatalogCopy = catalogCopy
	}
	return config.Offsets, nil
}
