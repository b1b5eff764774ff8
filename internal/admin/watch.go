package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"xtomp/conf"
	"xtomp/frame"
	"xtomp/internal/client"
	"xtomp/internal/names"
)

const maxWatches = 8

// watch streams a topic's next messages as lines of JSON. It takes only as many
// as it can buffer, so a slow browser never holds up the topic's publishers.
func (s *Server) watch() http.HandlerFunc {
	slots := make(chan struct{}, maxWatches)
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		default:
			writeError(w, refusef(http.StatusTooManyRequests, "%d watches are open already", maxWatches))
			return
		}
		lines := make(chan any, maxMessages+1)
		epoch, err := s.subscribe(r, lines)
		if err != nil {
			writeError(w, err)
			return
		}
		w.Header().Set("Xtomp-Epoch", string(epoch))
		w.Header().Set("Content-Type", "application/x-ndjson")
		response, encoder := http.NewResponseController(w), json.NewEncoder(w)
		for more := true; more && response.Flush() == nil; {
			var line any
			line, more = <-lines
			_ = response.SetWriteDeadline(time.Now().Add(10 * time.Second))
			if more {
				_ = encoder.Encode(line) // Flush reports a failure
			}
		}
	}
}

// subscribe returns once the subscription is in force. It then fills lines and closes it.
// The epoch is that of CONNECTED, which a later watch needs to resume from this one.
func (s *Server) subscribe(r *http.Request, lines chan<- any) (epoch []byte, err error) {
	ask, err := readClientRequest(r)
	if err != nil {
		return nil, err
	}
	if err := s.checkWatchable(ask.Destination); err != nil {
		return nil, err
	}
	c, err := s.start(r.Context(), ask, (&frame.Frame{Command: frame.Subscribe}).Add("id", "0"))
	if err != nil {
		return nil, err
	}
	epoch, _ = c.Connected.Get("epoch")
	first, err := c.Read() // the receipt, or history ahead of it
	if err == nil {
		go relay(r.Context(), c, first, lines)
	}
	return epoch, err
}

// checkWatchable refuses a name under which a subscriber could take messages from others.
func (s *Server) checkWatchable(name string) error {
	pattern := names.Wildcard([]byte(name)) >= 0
	switch {
	case mayMeanQueues(s.settings.Load().Config, name, pattern):
		return refusef(http.StatusConflict, "%q can stand for queues in this dialect, and watching would take their messages", name)
	case pattern: // it matches only plain topics
		return nil
	}
	d, err := s.broker.Destination(strings.TrimPrefix(name, "/xtomp/presence"))
	if err == nil && d.Kind != "topic" {
		err = refusef(http.StatusConflict, "%q is a %s, and watching would take its messages; peek instead", d.Name, d.Kind)
	}
	return err
}

// mayMeanQueues reports whether a dialect could take a name for queues, whatever block it matches.
func mayMeanQueues(cfg *conf.Config, name string, pattern bool) bool {
	switch {
	case cfg.Dialect == "":
		return false
	case cfg.Dialect == "activemq" && strings.Contains(name, ","), cfg.Dialect == "rabbitmq" && strings.HasPrefix(name, "/amq/queue/"):
		return true
	case pattern:
		return !strings.HasPrefix(name, "/topic/") && !strings.HasPrefix(name, "/exchange/")
	default:
		return !strings.HasPrefix(name, "/") && !slices.ContainsFunc(cfg.Destinations, func(d conf.Destination) bool { return d.Name == name })
	}
}

func relay(ctx context.Context, c *client.Client, f *frame.Frame, lines chan<- any) {
	defer close(lines)
	defer c.Close()
	var err error
	for n := 0; err == nil; f, err = c.Read() {
		if f.Command == frame.Message {
			lines <- messageOf(f)
			if n++; n == maxMessages {
				return
			}
		}
	}
	if ctx.Err() == nil {
		_, why := failureOf(err)
		lines <- why
	}
}
