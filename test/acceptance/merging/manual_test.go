package merging_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"mergeq/test/apptest"
	"mergeq/test/testenv"
)

var (
	codeBlock  = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```")
	inlineCode = regexp.MustCompile("`([^`]+)`")
	ruleLine   = regexp.MustCompile("(?m)^\\|[^|]+\\| `(\"type\".*?)` \\|(.*)\\| `(.*)` \\|$")
	grantLine  = regexp.MustCompile(`(?m)^GRANT .*$`)
)

func readPage(t *testing.T, page string) string {
	text, err := os.ReadFile("../../../docs/" + page)
	require.NoError(t, err)
	return string(text)
}

func TestTheReferenceExamples(t *testing.T) {
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		for _, page := range []string{"reference/definitions.md", "reference/merging.md", "reference/databases.md"} {
			text := readPage(t, page)
			require.Contains(t, text, "```http\n", page)
			require.NoError(t, follow(in, server, text), page)
		}
	})
}

func TestTheTableOfRules(t *testing.T) {
	rules := ruleLine.FindAllStringSubmatch(readPage(t, "reference/merging.md"), -1)
	require.Len(t, rules, 14)
	apptest.EachDatabase(t, func(t *testing.T, in *apptest.Install) {
		server := in.Start()
		for i, rule := range rules {
			table := server.Declare(fmt.Sprint("rule_", i), `{"key": ["k"], "columns": [{"name": "k", "type": "int"}, {"name": "v", `+rule[1]+"}]}")
			for _, value := range inlineCode.FindAllStringSubmatch(rule[2], -1) {
				table.Write(`{"k": 1, "v": ` + value[1] + "}")
			}
			table.Update()
			require.JSONEq(t, `[{"k": 1, "v": `+rule[3]+"}]", table.Rows(), rule[1])
		}
	})
}

func TestRecipesNeedJustTheRightsTheyGrant(t *testing.T) {
	sections := strings.Split(readPage(t, "how-to/existing-tables.md"), "\n## ")
	require.Len(t, sections, 6)
	preparation, recipes := sections[1], sections[2:]
	in := onPostgres(t)
	for _, recipe := range recipes {
		name, _, _ := strings.Cut(recipe, "\n")
		require.NoError(t, cook(t, in, preparation, recipe), name)
		for _, grant := range grantLine.FindAllString(recipe, -1) {
			require.ErrorContains(t, cook(t, in, preparation, strings.Replace(recipe, grant, "", 1)), "permission denied", "%s without %s", name, grant)
		}
	}
}

// The page's SQL comes before its command, which starts a server as the user that the SQL has made.
func TestTheMySQLPage(t *testing.T) {
	example, _, _ := strings.Cut(readPage(t, "reference/mysql.md"), "\n## ")
	preparation, rest, _ := strings.Cut(example, "```sh\n")
	_, requests, _ := strings.Cut(rest, "```\n")
	require.Contains(t, requests, "→")

	apptest.EachMySQL(t, func(t *testing.T, in *apptest.Install) {
		user, password := testenv.Name(), rand.Text()
		rename := strings.NewReplacer("mergeq_server", user, "choose-one", password, "app.*", query(t, in, "SELECT database()")+".*")
		defer in.Exec("DROP USER IF EXISTS " + user)
		require.NoError(t, follow(in, nil, rename.Replace(preparation)))
		useLogin(t, in, user, password)
		server := in.Start()
		defer server.Stop()
		require.NoError(t, follow(in, server, requests))
	})
}

// cook follows a recipe on an emptied database, with a role and a namespace of its own.
func cook(t *testing.T, in *apptest.Install, preparation, recipe string) error {
	in.Namespace = testenv.Name()
	role, password := in.Namespace+"_server", rand.Text()
	rename := strings.NewReplacer("mergeq_server", role, "SCHEMA mergeq", "SCHEMA "+in.Namespace, "choose-one", password).Replace
	in.Exec("DROP SCHEMA public CASCADE; CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO PUBLIC")
	require.NoError(t, follow(in, nil, rename(preparation)))
	logInAs(t, in, role, password)
	server := in.Start()
	defer server.Stop()
	return follow(in, server, rename(recipe))
}

// follow runs the SQL and the requests in some Markdown.
func follow(in *apptest.Install, server *apptest.Server, markdown string) error {
	for _, block := range codeBlock.FindAllStringSubmatch(markdown, -1) {
		switch language, code := block[1], block[2]; language {
		case "sql":
			in.Exec(code)
		case "http":
			for example := range strings.SplitSeq(code, "\n\n") {
				if err := send(server, example); err != nil {
					return fmt.Errorf("%s\n%w", example, err)
				}
			}
		}
	}
	return nil
}

func send(server *apptest.Server, example string) error {
	request, want, hasAnswer := strings.Cut(example, "→")
	line, body, _ := strings.Cut(request, "\n")
	method, path, _ := strings.Cut(line, " ")
	var key string
	if rest, ok := strings.CutPrefix(body, "Idempotency-Key: "); ok {
		key, body, _ = strings.Cut(rest, "\n")
	}
	switch reply, err := server.Try(method, path, body, "Idempotency-Key", key); {
	case err != nil:
		return err
	case reply.Status >= 300:
		return fmt.Errorf("%d %s", reply.Status, reply.Body)
	case hasAnswer:
		return holds(reply.Body, want)
	default:
		return nil
	}
}
