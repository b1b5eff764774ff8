package cluster

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// troubles are the refusals that no client could be told of, because it had its
// receipt already. They go to the log and to the link's status.
type troubles struct {
	log zerolog.Logger

	mu    sync.Mutex
	byKey map[any]trouble
}

type trouble struct {
	text  string
	until time.Time // zero if it lasts until it is ended
}

func (t trouble) over() bool { return !t.until.IsZero() && time.Now().After(t.until) }

// begin records a trouble that lasts until end is called with the same key.
func (t *troubles) begin(key any, text string) { t.set(key, trouble{text: text}) }

// flash records a trouble that is over unless it comes again within so long.
func (t *troubles) flash(key string, within time.Duration, text string) {
	t.set(key, trouble{text, time.Now().Add(within)})
}

func (t *troubles) set(key any, now trouble) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byKey == nil {
		t.byKey = map[any]trouble{}
	}
	if before, known := t.byKey[key]; !known || before.over() {
		t.log.Warn().Str("cause", now.text).Msg("NATS refuses something; the broker keeps trying")
	}
	t.byKey[key] = now
}

func (t *troubles) end(key any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byKey, key)
}

// list returns the first few of the present ones.
func (t *troubles) list() (texts []string) {
	const most = 8
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.byKey, func(_ any, t trouble) bool { return t.over() })
	for _, t := range t.byKey {
		texts = append(texts, t.text)
	}
	slices.Sort(texts)
	texts = slices.Compact(texts)
	return texts[:min(len(texts), most)]
}
