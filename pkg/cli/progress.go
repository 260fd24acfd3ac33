package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// progress counts points on standard error, if that is a terminal.
type progress struct{ bar *progressbar.ProgressBar }

// newProgress takes a total of -1 if it is not known.
func newProgress(cmd *cobra.Command, doing string, total int) progress {
	out, ok := cmd.ErrOrStderr().(*os.File)
	if !ok || !term.IsTerminal(int(out.Fd())) || total == 0 {
		return progress{}
	}
	return progress{progressbar.NewOptions(total,
		progressbar.OptionSetWriter(out), progressbar.OptionSetDescription(doing), progressbar.OptionSetWidth(15),
		progressbar.OptionShowCount(), progressbar.OptionShowIts(), progressbar.OptionSetItsString("points"),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish(),
	)}
}

// A terminal that cannot be written to is no reason to stop, so the methods ignore errors.

func (p progress) show(points int) {
	if p.bar != nil {
		_ = p.bar.Set(points)
	}
}

// clear makes room for a message.
func (p progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

func (p progress) end() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
