// Package peer installs and runs the tools that mergeq is compared with. Each
// has a folder here, with a Maven POM or a pip requirements file that names it, and any code that drives it.
package peer

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"mergeq/bench/rig"
	"mergeq/test/harness"
)

//go:embed camel clickhouse/*.* debezium spark
var sources embed.FS

// java returns a command that runs the peer, which it installs on first use.
func java(ctx context.Context, name string, args ...string) (*exec.Cmd, error) {
	dir, err := installed(ctx, name, buildJava)
	if err != nil {
		return nil, err
	}
	// The parallel collector gives up short pauses for throughput.
	options := []string{"-Xms3g", "-Xmx3g", "-XX:+UseParallelGC", "-cp", classPath(dir)}
	return exec.CommandContext(ctx, "java", append(options, args...)...), nil
}

// python returns a command that runs one of the peer's scripts, in a virtual environment that it installs on first use.
func python(ctx context.Context, name, script string) (*exec.Cmd, error) {
	dir, err := installed(ctx, name, func(context.Context, string) error { return nil })
	if err != nil {
		return nil, err
	}
	requirements, err := sources.ReadFile(name + "/requirements.txt")
	if err != nil {
		return nil, err
	}
	interpreter, err := harness.Python(ctx, strings.Fields(string(requirements))...)
	if err != nil {
		return nil, err
	}
	return exec.CommandContext(ctx, interpreter, filepath.Join(dir, script)), nil
}

// A builder fetches and compiles what a peer needs, in a folder that holds its sources.
type builder func(ctx context.Context, dir string) error

// installed returns the peer's folder, which it builds on first use and after a change to the peer's sources.
func installed(ctx context.Context, name string, build builder) (string, error) {
	var contents []string
	paths, _ := fs.Glob(sources, name+"/*")
	for _, path := range paths {
		content, _ := sources.ReadFile(path) // Reading an embedded file cannot fail.
		contents = append(contents, string(content))
	}
	return harness.Cached(ctx, "bench-"+name, contents, func(dir string) error {
		files, _ := fs.Sub(sources, name)
		if err := os.CopyFS(dir, files); err != nil {
			return err
		}
		return build(ctx, dir)
	})
}

func buildJava(ctx context.Context, dir string) error {
	if err := harness.RunIn(ctx, dir, "mvn", "--batch-mode", "--quiet", "--strict-checksums",
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies",
		"-DincludeScope=runtime", "-DoutputDirectory=lib"); err != nil {
		return err
	}
	programs, _ := fs.Glob(os.DirFS(dir), "*.java")
	for _, program := range programs {
		// The two lints left out concern the peers' own jars.
		if err := harness.RunIn(ctx, dir, "javac", "-Xlint:all,-path,-classfile", "-Werror", "-proc:none",
			"-cp", classPath(dir), program); err != nil {
			return err
		}
	}
	return nil
}

func classPath(dir string) string {
	return dir + string(os.PathListSeparator) + filepath.Join(dir, "lib", "*")
}

// jdbcFormats has each engine's JDBC URL, with a place for the host and the database.
//
// Left alone, the drivers of MySQL and MariaDB send a batch row by row. Connector/J can rewrite it as one statement,
// and maxPerformance is its makers' bundle of caches. MariaDB's driver has the server's bulk protocol instead.
// Neither pays for TLS.
var jdbcFormats = map[rig.Engine]string{
	rig.PostgreSQL: "jdbc:postgresql://%s",
	rig.MySQL: "jdbc:mysql://%s?rewriteBatchedStatements=true&useConfigs=maxPerformance" +
		"&connectionTimeZone=UTC&sslMode=DISABLED&allowPublicKeyRetrieval=true",
	rig.MariaDB: "jdbc:mariadb://%s?useBulkStmts=true&useServerPrepStmts=true&connectionTimeZone=UTC",
}

// jdbc returns the database's address as JDBC takes it.
func jdbc(db rig.Database) (address, user, password string, err error) {
	parsed, err := url.Parse(db.URL)
	if err != nil {
		return "", "", "", err
	}
	password, _ = parsed.User.Password()
	return fmt.Sprintf(jdbcFormats[db.Engine], parsed.Host+parsed.Path), parsed.User.Username(), password, nil
}
