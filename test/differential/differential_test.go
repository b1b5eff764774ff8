//go:build differential

package differential

import (
	"crypto/rand"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"xtomp/internal/stomptest"
)

var (
	address  = flag.String("broker", "", "the `HOST:PORT` of the real broker")
	dialect  = flag.String("dialect", "", "which broker that is: activemq or rabbitmq")
	login    = flag.String("login", "", "the login for that broker")
	passcode = flag.String("passcode", "", "the passcode for that broker")
	vhost    = flag.String("vhost", "/", "the host header for that broker")
	seed     = flag.Uint64("seed", 1, "the seed of the first script")
	scripts  = flag.Uint64("scripts", 50, "how many scripts to play")
	length   = flag.Int("steps", 40, "the steps in each script")
	quiet    = flag.Duration("quiet", 40*time.Millisecond, "how long nothing must come before a step is over")
)

// A family is one broker, and the way to write scripts for it.
type family struct {
	// directives make xtomp stand in for it.
	directives string
	// opaque are the headers of a MESSAGE of which only the presence is compared.
	opaque []string
	// excused picks the headers that are known to differ on a message.
	excused func(m stomptest.Frame, header string) bool
	// words are the values of an ERROR's message that are compared.
	words []string
	// begin and next write the steps.
	begin, next func(*author)
}

var families = map[string]family{"activemq": activeMQ, "rabbitmq": rabbitMQ}

func TestClientsSeeTheSame(t *testing.T) {
	f, known := families[*dialect]
	if !known || *address == "" {
		t.Fatal("give -broker HOST:PORT, and -dialect activemq or -dialect rabbitmq")
	}
	for s := *seed; s < *seed+*scripts; s++ {
		t.Run(fmt.Sprint("seed=", s), func(t *testing.T) {
			t.Parallel()
			tag, version := "t"+rand.Text()[:10], []string{"1.2", "1.2", "1.1", "1.0"}[s%4]
			ours := &stage{t: t, family: f, address: stomptest.Start(t, f.directives).Addr(), tag: tag, version: version}
			theirs := &stage{t: t, family: f, address: *address, tag: tag, version: version}
			story := []string{"in STOMP " + version}
			for _, step := range write(f, s, *length) {
				did, got := ours.play(step, 0)
				_, want := theirs.play(step, len(got))
				story = append(story, did)
				if !slices.Equal(got, want) {
					t.Fatalf("%s\nxtomp:\n  %s\n%s:\n  %s", strings.Join(story, "\n"), strings.Join(got, "\n  "), *dialect, strings.Join(want, "\n  "))
				}
				for _, seen := range got {
					story = append(story, "    "+seen)
				}
			}
		})
	}
}
