package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"penstock/pkg/kind"
	"penstock/pkg/model"
	penstockv1 "penstock/proto/penstock/v1"
)

// completionPatience keeps a tab from hanging on a node that is out of reach.
const completionPatience = 2 * time.Second

// addCompletion has the shell complete kinds and the model's paths, wherever a usage line names them.
func (a *app) addCompletion(cmd *cobra.Command) {
	for _, below := range cmd.Commands() {
		a.addCompletion(below)
	}
	names := strings.Fields(strings.NewReplacer("[", "", "]", "").Replace(cmd.Use))[1:]
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		switch {
		case len(args) >= len(names):
		case names[len(args)] == "KIND":
			return mapped(kind.All(), func(d kind.Declaration) string { return string(d.Name) }), cobra.ShellCompDirectiveNoFileComp
		case slices.Contains([]string{"PATH", "OLD", "NEW", "ITEM", "BROKER"}, names[len(args)]):
			return a.pathsLike(cmd, typed), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		return nil, cobra.ShellCompDirectiveDefault
	}
}

// pathsLike gives none on any failure, since a completion has nowhere to tell of one.
func (a *app) pathsLike(cmd *cobra.Command, typed string) (paths []string) {
	if cmd.Root().PersistentPreRunE(cmd, nil) != nil { // which cobra skips here
		return nil
	}
	c, err := a.dial()
	if err != nil {
		return nil
	}
	defer c.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	req := &penstockv1.ExploreRequest{Limit: explorePage}
	if strings.HasPrefix(typed, model.SystemPath+"/") {
		req.Path = model.Dir(typed)
	}
	resp, _ := penstockv1.NewConsoleServiceClient(c.Conn()).Explore(ctx, req)
	for _, entry := range resp.GetEntries() {
		if strings.HasPrefix(entry.Path, typed) {
			paths = append(paths, entry.Path)
		}
	}
	return paths
}
