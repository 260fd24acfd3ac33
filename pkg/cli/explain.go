package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"penstock/pkg/kind"
	"penstock/pkg/schema"
)

type explained struct {
	Kind       kind.Name         `json:"kind"`
	Doc        string            `json:"doc"`
	Properties []schema.Property `json:"properties"`
}

func (a *app) explainCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "explain [KIND]",
		Short: "Describe a kind's properties, or list the kinds",
		Args:  arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			kinds := mapped(kind.All(), func(d kind.Declaration) explained { return explained{d.Name, d.Doc, schema.Explain(d.Name)} })
			if len(args) == 0 {
				return a.print(cmd, kinds, func(w io.Writer) {
					t := newTable(w, "KIND", "DESCRIPTION")
					for _, e := range kinds {
						t.row(string(e.Kind), e.Doc)
					}
					t.flush()
				})
			}
			k, err := schema.ParseKind(args[0])
			if err != nil {
				return err
			}
			e := kinds[slices.IndexFunc(kinds, func(e explained) bool { return e.Kind == k })]
			return a.print(cmd, e, e.print)
		},
	}
}

func (e explained) print(w io.Writer) {
	fmt.Fprintf(w, "%s: %s\n\n", e.Kind, e.Doc)
	for _, p := range e.Properties {
		facts := []string{p.Type}
		if p.Required {
			facts = append(facts, "required")
		}
		if p.Secret {
			facts = append(facts, "secret")
		}
		if limits := p.Limits(); limits != "" {
			facts = append(facts, limits)
		}
		if p.Default != "" {
			facts = append(facts, "default "+p.Default)
		}
		fmt.Fprintf(w, "%s (%s)\n    %s\n", p.Name, strings.Join(facts, "; "), p.Doc)
	}
}
