package cli

import (
	"context"
	"fmt"
	"strings"
)

// declareFlags are those of "tables declare" and "streams declare". Either declares all that its file lists.
type declareFlags struct {
	File  string `arg:"" predictor:"file" help:"One definition, or several under \"streams\" and \"tables\"."`
	Force bool   `help:"Make the change even if the queued writes cannot be applied first."`
}

// declareFile declares a file's definitions, and stops at the first that is refused. lone is as for ReadDefinitions.
func (f *declareFlags) declareFile(ctx context.Context, console *Console, server *clientFlags, lone Kind) error {
	definitions, err := ReadDefinitions(f.File, lone)
	if err != nil {
		return invalidInput(fmt.Errorf("%s: %w", f.File, err))
	}
	for _, d := range definitions {
		answer, warnings, err := f.declare(ctx, server, d)
		if err != nil {
			return fmt.Errorf("%s: %s %q: %w", f.File, d.Kind, d.Name, err)
		}
		if server.JSON {
			err = console.printJSON(answer)
		} else {
			err = console.printLine("%s", declaredText(d.Name, warnings))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *declareFlags) declare(ctx context.Context, server *clientFlags, d Definition) (text []byte, warnings []string, err error) {
	if d.Kind == StreamKind {
		answer, err := server.client.DeclareStream(ctx, d.Name, d.Text, f.Force)
		return answer.JSON, nil, err
	}
	answer, err := server.client.Declare(ctx, d.Name, d.Text, f.Force)
	return answer.JSON, answer.Value.Warnings, err
}

func declaredText(name string, warnings []string) string {
	sentences := []string{"Declared " + name + "."}
	for _, warning := range warnings {
		sentences = append(sentences, "Warning: "+warning)
	}
	return strings.Join(sentences, " ")
}
