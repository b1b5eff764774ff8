package auth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	fetchTimeout = 5 * time.Second
	maxKeySet    = 1 << 20

	// A key set is fetched again after refreshInterval, or sooner for a token
	// that none of its keys has signed. Anyone can make such a token, so
	// fetches are rationed to one each fetchInterval, with fetchBurst saved up.
	refreshInterval = 5 * time.Minute
	fetchInterval   = 5 * time.Second
	fetchBurst      = 2
)

// A keySet has the keys at a jwks_url, as they were last fetched.
type keySet struct {
	url    string
	stop   context.CancelFunc
	wanted chan struct{} // holds a request for a fetch

	mu      sync.Mutex
	keys    []key
	failed  bool     // the last fetch did
	resting bool     // the next one must wait for its ration
	waiting []func() // to call when the next one ends
}

func (s *keySet) current() (keys []key, failed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.keys, s.failed
}

// refresh asks for a fetch, and calls then after it. If the fetch must wait for
// its ration, it calls then at once, so that a forged token is refused quickly.
func (s *keySet) refresh(then func()) {
	s.mu.Lock()
	resting := s.resting
	if !resting {
		s.waiting = append(s.waiting, then)
	}
	select {
	case s.wanted <- struct{}{}:
	default:
	}
	s.mu.Unlock()
	if resting {
		then()
	}
}

// run fetches the keys until the context ends. A failed fetch keeps the old ones.
func (s *keySet) run(ctx context.Context, client *http.Client, warn func(error)) {
	defer s.release(true)
	ration := rate.NewLimiter(rate.Every(fetchInterval), fetchBurst)
	for {
		keys, err := s.fetch(ctx, client)
		if ctx.Err() != nil {
			return
		}
		interval := refreshInterval
		s.mu.Lock()
		if s.failed = err != nil; !s.failed {
			s.keys = keys
		}
		s.mu.Unlock()
		if err != nil {
			warn(err)
			interval = 3 * fetchInterval
		}

		if rest := ration.Reserve().Delay(); rest > 0 {
			s.release(true)
			sleep(ctx, rest, nil)
			s.mu.Lock()
			s.resting = false
			s.mu.Unlock()
		} else {
			s.release(false)
		}
		sleep(ctx, interval, s.wanted)
	}
}

// release calls those who waited for the fetch that has just ended.
func (s *keySet) release(resting bool) {
	s.mu.Lock()
	waiting := s.waiting
	s.waiting, s.resting = nil, resting
	select {
	case <-s.wanted:
	default:
	}
	s.mu.Unlock()
	for _, then := range waiting {
		then()
	}
}

func sleep(ctx context.Context, d time.Duration, interrupt <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-interrupt:
	case <-ctx.Done():
	}
}

func (s *keySet) fetch(ctx context.Context, client *http.Client) ([]key, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true // fetches are too rare to keep a connection for
	response, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return nil, withURL.Err // the URL may hold a secret
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(io.LimitReader(response.Body, maxKeySet+1))
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("the answer has status %d", response.StatusCode)
	case err != nil:
		return nil, err
	case len(text) > maxKeySet:
		return nil, fmt.Errorf("the answer is over %d bytes", maxKeySet)
	}
	return parseKeySet(text)
}

func newKeyClient() *http.Client {
	return &http.Client{Timeout: fetchTimeout, CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if len(earlier) > 3 || earlier[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
			return errors.New("it redirects too often, or away from https")
		}
		return nil
	}}
}
