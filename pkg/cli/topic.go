package cli

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"penstock/pkg/client"
	"penstock/pkg/kind"
	"penstock/pkg/program"
	"penstock/pkg/topic/transform"
	penstockv1 "penstock/proto/penstock/v1"
)

func (a *app) topicCommand() *cobra.Command {
	return parent("topic", "List a broker's MQTT topics, and read or erase their stored messages", a.topicListCommand(), a.topicReadCommand(), a.topicPurgeCommand())
}

type topicRoute struct {
	Name   string `json:"name"`
	Queued uint64 `json:"queued"`
	Error  string `json:"error"`
}

func routesOf(routes []*penstockv1.TopicRoute) []topicRoute {
	return mapped(routes, func(r *penstockv1.TopicRoute) topicRoute { return topicRoute{r.Name, r.Queued, r.Error} })
}

func printRoutes(w io.Writer, routes []*penstockv1.TopicRoute) {
	if len(routes) == 0 {
		return
	}
	fmt.Fprintln(w)
	t := newTable(w, "ROUTE", "QUEUED", "ERROR")
	for _, r := range routes {
		t.row(r.Name, strconv.FormatUint(r.Queued, 10), r.Error)
	}
	t.flush()
}

func (a *app) topicListCommand() *cobra.Command {
	type topic struct {
		Name        string       `json:"name"`
		Object      string       `json:"object"`
		Messages    uint64       `json:"messages"`
		Created     *time.Time   `json:"created"`
		LastMessage *time.Time   `json:"last_message"`
		Subscribers []string     `json:"subscribers"`
		Routes      []topicRoute `json:"routes"`
	}
	return &cobra.Command{
		Use:   "list BROKER [FILTER]",
		Short: "List the topics that are configured or have been published to",
		Args:  arguments(1, 2),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			answers, err := receiveAll(penstockv1.NewTopicServiceClient(c.Conn()).ListTopics(cmd.Context(), &penstockv1.ListTopicsRequest{Broker: args[0], Filter: optional(args[1:], "")}))
			if err != nil {
				return err
			}
			list := slices.Concat(mapped(answers, (*penstockv1.ListTopicsResponse).GetTopics)...)
			shown := mapped(list, func(t *penstockv1.TopicInfo) topic {
				return topic{t.Name, t.Object, t.Messages, timeOf(t.Created), timeOf(t.LastMessage), append([]string{}, t.Subscribers...), routesOf(t.Routes)}
			})
			return a.print(cmd, shown, func(w io.Writer) { printTopics(w, list) })
		}),
	}
}

func printTopics(w io.Writer, list []*penstockv1.TopicInfo) {
	var troubles []string
	t := newTable(w, "TOPIC", "MESSAGES", "LAST MESSAGE", "SUBSCRIBERS", "QUEUED", "OBJECT")
	for _, topic := range list {
		var queued uint64
		for _, r := range topic.Routes {
			if queued += r.Queued; r.Error != "" {
				troubles = append(troubles, fmt.Sprintf("%s: %s: %s", topic.Name, r.Name, r.Error))
			}
		}
		t.row(topic.Name, strconv.FormatUint(topic.Messages, 10), timeText(topic.LastMessage), strconv.Itoa(len(topic.Subscribers)), strconv.FormatUint(queued, 10), topic.Object)
	}
	t.flush()
	for _, trouble := range troubles {
		fmt.Fprintln(w, program.Printable(trouble))
	}
}

func (a *app) topicReadCommand() *cobra.Command {
	req := &penstockv1.ReadTopicRequest{}
	var all bool
	cmd := &cobra.Command{
		Use:   "read BROKER TOPIC",
		Short: "Show the stored messages of a topic or table, oldest first",
		Args:  arguments(2, 2),
	}
	cmd.Flags().Uint64VarP(&req.Last, "last", "n", 20, "show the latest `N` messages")
	cmd.Flags().BoolVar(&all, "all", false, "show all messages")
	cmd.Flags().Uint64Var(&req.After, "after", 0, "show all messages after the one with this `ID`")
	cmd.MarkFlagsMutuallyExclusive("last", "all")
	cmd.RunE = a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
		if req.Broker, req.Topic = args[0], args[1]; all || cmd.Flags().Changed("after") && !cmd.Flags().Changed("last") {
			req.Last = 0
		} else if req.Last == 0 {
			return errors.New("--last must be at least 1; --all shows all")
		}
		stream, err := penstockv1.NewTopicServiceClient(c.Conn()).ReadTopic(cmd.Context(), req, grpc.MaxCallRecvMsgSize(math.MaxInt32))
		return drain(stream, err, func(answer *penstockv1.ReadTopicResponse) error { return a.printMessages(cmd.OutOrStdout(), answer) })
	})
	return cmd
}

// printMessages writes as it goes, since a topic may hold more than memory does. So JSON has one message to a line.
func (a *app) printMessages(w io.Writer, answer *penstockv1.ReadTopicResponse) (err error) {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if a.output == yamlFormat {
		return writeYAML(w, mapped(answer.Messages, recordOf))
	}
	for _, m := range answer.Messages {
		if a.output == jsonFormat {
			err = errors.Join(err, encoder.Encode(recordOf(m)))
			continue
		}
		payload := program.Printable(string(m.Payload))
		if answer.Format == "jpeg" || answer.Format == "siemens_udt" || !utf8.Valid(m.Payload) {
			payload = "0x" + hex.EncodeToString(m.Payload)
		}
		fmt.Fprintf(&out, "%d  %s  %s\n", m.Id, m.Time.AsTime().Format("2006-01-02T15:04:05.000Z"), payload)
		for _, f := range m.Fields {
			value, _ := transform.Payload([]*penstockv1.MessageField{f}, f.Name)
			fmt.Fprintf(&out, "  %s: %s\n", program.Printable(f.Name), program.Printable(string(value)))
		}
		if m.Error != "" {
			fmt.Fprintf(&out, "  error: %s\n", program.Printable(m.Error))
		}
	}
	if err == nil {
		_, err = io.WriteString(w, out.String())
	}
	return err
}

// recordOf gives a message as users' scripts read it. Bytes that are not UTF-8 come in base64, under another key.
func recordOf(m *penstockv1.StoredMessage) map[string]any {
	fields, binary := map[string]any{}, map[string][]byte{}
	record := map[string]any{"id": m.Id, "create_ts": timeOf(m.Time), "topic": m.Topic, "qos": m.Qos, "retain": m.Retain, "error": nil, "fields": fields}
	if m.Error != "" {
		record["error"] = m.Error
	}
	if utf8.Valid(m.Payload) {
		record[kind.SourcePayload] = string(m.Payload)
	} else {
		record[kind.SourcePayload+"_base64"] = m.Payload
	}
	for _, f := range m.Fields {
		if utf8.Valid(f.GetText()) {
			fields[f.Name] = transform.JSON(f)
		} else {
			binary[f.Name], record["fields_base64"] = f.GetText(), binary
		}
	}
	return record
}

func (a *app) topicPurgeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "purge BROKER FILTER",
		Short: "Erase the stored messages of the topics that match, but for those that a forward or items still need",
		Args:  arguments(2, 2),
		RunE: a.online(func(cmd *cobra.Command, c *client.Client, args []string) error {
			resp, err := penstockv1.NewTopicServiceClient(c.Conn()).PurgeTopic(cmd.Context(), &penstockv1.PurgeTopicRequest{Broker: args[0], Topic: args[1]})
			if err != nil {
				return err
			}
			return a.print(cmd, map[string]uint64{"purged": resp.Messages}, func(w io.Writer) { fmt.Fprintf(w, "purged %s\n", count(resp.Messages, "message")) })
		}),
	}
}
