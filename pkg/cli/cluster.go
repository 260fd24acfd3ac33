package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"penstock/pkg/client"
	"penstock/pkg/model"
	"penstock/pkg/program"
	penstockv1 "penstock/proto/penstock/v1"
)

func (a *app) clusterCommand() *cobra.Command {
	var force bool
	remove := &cobra.Command{Use: "remove NODE", Short: "Shut out a node for good, by its number or address", Args: arguments(1, 1)}
	remove.Flags().BoolVar(&force, "force", false, "remove it even if it may hold points, which then count as dropped")
	remove.RunE = a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
		return removeNode(cmd, c, &penstockv1.RemoveNodeRequest{Node: args[0], Force: force})
	})
	cmd := parent("cluster", "List the master's nodes, remove one, or make another the leader", remove,
		&cobra.Command{Use: "list", Short: "List the master's nodes", Args: arguments(0, 0), RunE: a.online(a.listCluster)},
		&cobra.Command{Use: "handover [NODE]", Short: "Make another node the leader, repeating no point", Args: arguments(0, 1), RunE: a.online(a.handOver)},
	)
	cmd.RunE = a.online(a.listCluster)
	return cmd
}

func fetchMaster(ctx context.Context, c *client.Client) (*penstockv1.ObjectStatus, error) {
	resp, err := penstockv1.NewStatusServiceClient(c.Conn()).Status(ctx, &penstockv1.StatusRequest{Path: model.MasterPath})
	if err != nil {
		return nil, err
	}
	return resp.Objects[0], nil
}

func (a *app) listCluster(cmd *cobra.Command, c *client.Client, _ []string) error {
	master, err := fetchMaster(cmd.Context(), c)
	if err != nil {
		return err
	}
	if master.LastError != "" {
		program.Report(cmd, master.LastError)
	}
	return a.print(cmd, mapped(master.Nodes, nodeOf), func(w io.Writer) {
		t := newTable(w, "NODE", "ADDRESS", "STATE", "VERSION")
		for _, node := range master.Nodes {
			t.row(fmt.Sprint(node.Number), node.Address, memberState(node), versionText(node))
		}
		t.flush()
	})
}

func memberState(node *penstockv1.NodeStatus) string {
	switch {
	case node.Leader:
		return "leader"
	case !node.Reachable:
		return "out of reach"
	case !node.Voter:
		return "catching up"
	}
	return "follower"
}

// awaitNodes reports whether the master's nodes come to meet a condition in time.
func awaitNodes(ctx context.Context, c *client.Client, met func([]*penstockv1.NodeStatus) bool) (bool, error) {
	const patience = 15 * time.Second
	for deadline, tick := time.Now().Add(patience), time.Tick(100*time.Millisecond); time.Now().Before(deadline); <-tick {
		master, err := fetchMaster(ctx, c)
		if err == nil && met(master.Nodes) {
			return true, nil
		} else if err != nil && status.Code(err) != codes.Unavailable {
			return false, err
		}
	}
	return false, nil
}

func (a *app) handOver(cmd *cobra.Command, c *client.Client, args []string) error {
	resp, err := penstockv1.NewClusterServiceClient(c.Conn()).HandOver(cmd.Context(), &penstockv1.HandOverRequest{Node: optional(args, "")})
	if err != nil {
		return err
	}
	leads, err := awaitNodes(cmd.Context(), c, func(nodes []*penstockv1.NodeStatus) bool {
		return slices.ContainsFunc(nodes, func(n *penstockv1.NodeStatus) bool { return n.Leader && n.Number == resp.Number })
	})
	if !leads {
		return cmp.Or(err, fmt.Errorf("node %d has not become the leader: the last leader's log says why", resp.Number))
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "node %d leads\n", resp.Number)
	return err
}

// removeNode looks at the outcome if the answer is lost, as it is when the call goes through the node that it removes.
func removeNode(cmd *cobra.Command, c *client.Client, req *penstockv1.RemoveNodeRequest) error {
	named := func(n *penstockv1.NodeStatus) bool { return req.Node == fmt.Sprint(n.Number) || req.Node == n.Address }
	before, _ := fetchMaster(cmd.Context(), c) // the removal gives the better error
	resp, err := penstockv1.NewClusterServiceClient(c.Conn()).RemoveNode(cmd.Context(), req)
	if status.Code(err) == codes.Unavailable && slices.ContainsFunc(before.GetNodes(), named) {
		if gone, _ := awaitNodes(cmd.Context(), c, func(nodes []*penstockv1.NodeStatus) bool { return !slices.ContainsFunc(nodes, named) }); gone {
			program.Report(cmd, "the node is removed: wipe its data folder, which holds the system's keys")
			return nil
		}
	}
	for _, note := range resp.GetNotes() {
		program.Report(cmd, note)
	}
	return err
}
