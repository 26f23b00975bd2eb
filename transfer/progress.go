package transfer

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
)

const progressInterval = time.Second

// progress writes whole lines, which suit a log as well as a terminal.
type progress struct {
	out            io.Writer
	started, shown time.Time
}

func newProgress(out io.Writer) *progress {
	return &progress{out: out, started: time.Now(), shown: time.Now()}
}

func (p *progress) printf(format string, args ...any) {
	p.shown = time.Now()
	_, _ = fmt.Fprintf(p.out, format+"\n", args...)
}

// update writes a line, unless one was written within the last progressInterval.
func (p *progress) update(format string, args ...any) {
	if time.Since(p.shown) >= progressInterval {
		p.printf(format, args...)
	}
}

func (p *progress) elapsed() time.Duration { return time.Since(p.started).Round(time.Millisecond) }

func countOfKeys(count int) string {
	if count == 1 {
		return "1 key"
	}
	return humanize.Comma(int64(count)) + " keys"
}

func sizeOf(bytes int) string { return humanize.IBytes(uint64(bytes)) }
