package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"penstock/pkg/client"
	"penstock/pkg/program"
	penstockv1 "penstock/proto/penstock/v1"
)

func (a *app) attachCommand() *cobra.Command {
	return parent("attach", "Keep files with an object, such as a data sheet",
		&cobra.Command{Use: "add PATH FILE [NAME]", Short: "Attach a file, under its own name by default", Args: arguments(2, 3), RunE: a.online(a.addAttachment)},
		&cobra.Command{Use: "list PATH", Short: "List an object's attachments", Args: arguments(1, 1), RunE: a.online(a.listAttachments)},
		&cobra.Command{Use: "get PATH NAME", Short: "Write an attachment to standard output", Args: arguments(2, 2), RunE: a.online(getAttachment)},
		&cobra.Command{Use: "rm PATH NAME", Short: "Delete an attachment", Args: arguments(2, 2), RunE: a.online(a.removeAttachment)},
	)
}

func attachments(c *client.Client) penstockv1.AttachmentServiceClient {
	return penstockv1.NewAttachmentServiceClient(c.Conn())
}

func (a *app) addAttachment(cmd *cobra.Command, c *client.Client, args []string) error {
	file, err := os.Open(args[1])
	if err != nil {
		return err
	}
	defer file.Close()
	// One byte too many is enough for the node to name its limit.
	content, err := io.ReadAll(io.LimitReader(file, client.MaxAttachmentSize+1))
	if err != nil {
		return err
	}
	req := &penstockv1.AttachmentRequest{Path: args[0], Name: optional(args[2:], filepath.Base(args[1])), Content: content}
	added, err := attachments(c).Put(cmd.Context(), req)
	if err != nil {
		return err
	}
	return a.print(cmd, attachmentOf(added), func(w io.Writer) { fmt.Fprintln(w, "attached", program.Printable(added.Name)) })
}

func (a *app) listAttachments(cmd *cobra.Command, c *client.Client, args []string) error {
	list, err := attachments(c).List(cmd.Context(), &penstockv1.AttachmentRequest{Path: args[0]})
	if err != nil {
		return err
	}
	return a.print(cmd, mapped(list.Attachments, attachmentOf), func(w io.Writer) {
		t := newTable(w, "NAME", "SIZE", "STORED")
		for _, file := range list.Attachments {
			t.row(file.Name, humanize.IBytes(file.Size), timeText(file.Time))
		}
		t.flush()
	})
}

func getAttachment(cmd *cobra.Command, c *client.Client, args []string) error {
	file, err := attachments(c).Get(cmd.Context(), &penstockv1.AttachmentRequest{Path: args[0], Name: args[1]})
	if err == nil {
		_, err = cmd.OutOrStdout().Write(file.Content)
	}
	return err
}

func (a *app) removeAttachment(cmd *cobra.Command, c *client.Client, args []string) error {
	removed, err := attachments(c).Delete(cmd.Context(), &penstockv1.AttachmentRequest{Path: args[0], Name: args[1]})
	if err != nil {
		return err
	}
	return a.print(cmd, attachmentOf(removed), func(w io.Writer) { fmt.Fprintln(w, "removed", program.Printable(removed.Name)) })
}

type attachment struct {
	Name string     `json:"name"`
	Size uint64     `json:"size"`
	Time *time.Time `json:"time"`
}

func attachmentOf(a *penstockv1.Attachment) attachment {
	return attachment{a.Name, a.Size, timeOf(a.Time)}
}
