package admin

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"xtomp/loop"
)

// A query is a request's parameters. It keeps the first mistake in them.
type query struct {
	url.Values
	err error
}

// parseQuery refuses unknown parameters, since a misspelt one would silently
// give the wrong page.
func parseQuery(r *http.Request, known ...string) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	q := &query{Values: values}
	if err != nil {
		q.fail("the query is malformed: %w", err)
	}
	for name := range values {
		if !slices.Contains(known, name) {
			q.fail("unknown parameter %.40q; this route takes %q", name, known)
		}
	}
	return q
}

func (q *query) fail(format string, args ...any) {
	if q.err == nil {
		q.err = refusef(http.StatusBadRequest, format, args...)
	}
}

func (q *query) required(name string) string {
	if q.Get(name) == "" {
		q.fail("the parameter %s is missing", name)
	}
	return q.Get(name)
}

func (q *query) number(name string, fallback, least, most uint64) uint64 {
	if q.Get(name) == "" {
		return fallback
	}
	n, err := strconv.ParseUint(q.Get(name), 10, 64)
	if err != nil || n < least || n > most {
		q.fail("%s must be a number from %d to %d, not %.40q", name, least, most, q.Get(name))
	}
	return n
}

// match forgives the spaces that come with a pasted name.
func (q *query) match() string { return strings.TrimSpace(q.Get("match")) }

func (q *query) limit() int { return int(q.number("limit", 100, 1, loop.MaxPage)) }

// duration is 0 if the parameter is absent.
func (q *query) duration(name string) time.Duration {
	d, err := time.ParseDuration(q.Get(name))
	if q.Has(name) && (err != nil || d < 0) {
		q.fail("%s must be a time such as 30s, 10m or 24h, not %.40q", name, q.Get(name))
	}
	return d
}

// ranked reports whether the order is by rank, which has only one page.
func (q *query) ranked(usual, rank string) bool {
	switch order := q.Get("order"); {
	case order != "" && order != usual && order != rank:
		q.fail("order must be %s or %s, not %.40q", usual, rank, order)
	case order == rank && q.Has("after"):
		q.fail("after needs order=%s", usual)
	}
	return q.Get("order") == rank
}

// next returns the address of the page after the given key.
func (q *query) next(r *http.Request, key string) string {
	q.Set("after", key)
	return r.URL.Path + "?" + q.Encode()
}
