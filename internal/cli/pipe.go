package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"xtomp/frame"
	"xtomp/internal/client"
	"xtomp/internal/pipe"
)

// toolHeaders are the headers that tap, sink and drain must control.
var toolHeaders = []string{"destination", "content-length", "receipt", "transaction"}

// pipeFlags are the flags that tap, sink and drain share.
type pipeFlags struct {
	options  pipe.Options
	address  string
	headers  []string
	reserved []string // the headers that --header may not set
	tls      tlsFlags
}

// addPipeFlags gives cmd the shared flags. It puts --header on the carrier frame.
func addPipeFlags(cmd *cobra.Command, carrier frame.Command) *pipeFlags {
	p := &pipeFlags{reserved: toolHeaders}
	if carrier == frame.Subscribe {
		p.reserved = append([]string{"id", "ack"}, toolHeaders...)
	}
	flags, o := cmd.Flags(), &p.options
	flags.StringVarP(&p.address, "addr", "a", "127.0.0.1:61613", "the broker's `ADDR`: HOST:PORT, unix:PATH, or a tcp, tls, ws or wss URL")
	flags.StringVar(&o.Login, "login", "", "log in as `NAME` (default $XTOMP_LOGIN)")
	flags.StringVar(&o.Passcode, "passcode", "", "log in with `TEXT` (default $XTOMP_PASSCODE, which ps does not show)")
	flags.StringVar(&o.Host, "host", "", "send `NAME` as the host header (default the host of --addr)")
	p.tls.addTo(flags)
	flags.DurationVar(&o.Timeout, "timeout", 30*time.Second, "give up on a broker that owes an answer for this `TIME`")
	flags.StringArrayVarP(&p.headers, "header", "H", nil, "add `NAME:VALUE` to "+string(carrier)+" (repeatable)")
	flags.BoolVarP(&o.JSON, "json", "j", false, "a line is a JSON record of a whole message, not a bare body")
	flags.IntVarP(&o.Count, "count", "n", 0, "stop after `N` messages (default no limit)")
	return p
}

// resolve checks the flags and returns the options that they give.
func (p *pipeFlags) resolve(cmd *cobra.Command, destination string) (o pipe.Options, err error) {
	o = p.options
	switch {
	case cmd.Flags().Changed("count") && o.Count < 1:
		return o, errors.New("--count must be at least 1")
	case o.Timeout <= 0:
		return o, errors.New("--timeout must be more than 0")
	}
	o.Destination = destination
	o.Login, o.Passcode = cmp.Or(o.Login, os.Getenv("XTOMP_LOGIN")), cmp.Or(o.Passcode, os.Getenv("XTOMP_PASSCODE"))
	o.Warn = func(format string, args ...any) { cmd.PrintErrf("xtomp: "+format+"\n", args...) }
	for _, text := range p.headers {
		name, value, ok := strings.Cut(text, ":")
		switch {
		case !ok || name == "":
			return o, fmt.Errorf("--header %q is not NAME:VALUE", text)
		case slices.Contains(p.reserved, name):
			return o, fmt.Errorf("--header cannot set %s, which %s controls", name, cmd.Name())
		}
		o.Headers = append(o.Headers, frame.Header{Name: []byte(name), Value: []byte(value)})
	}
	if o.Address, err = client.ParseAddress(p.address); err != nil {
		return o, err
	}
	if !o.Address.Secure() && p.tls != (tlsFlags{}) {
		return o, fmt.Errorf("--ca, --cert and --key need a tls:// or wss:// address, and %s is not encrypted", o.Address)
	}
	o.TLS, err = p.tls.load()
	return o, err
}

// oneArgument accepts exactly one argument, and names it if it is missing.
func oneArgument(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("usage: %s", cmd.UseLine())
	}
	return nil
}

// untilInterrupted returns a context that ends at the first SIGINT or SIGTERM.
// A second one kills the process, in case its output is stuck.
func untilInterrupted(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
