package loop

import (
	"slices"
	"strings"

	"xtomp/loop/internal/dispatch"
)

// MaxPage is the most that [Broker.Destinations], [Broker.Peek] and the like
// return at once. A limit outside 1 to MaxPage means MaxPage.
const MaxPage = 1000

func pageSize(limit int) int {
	if limit < 1 || limit > MaxPage {
		return MaxPage
	}
	return limit
}

// containing returns a test for texts that contain a part, in any letter case.
func containing(part string) func(text string) bool {
	part = strings.ToLower(part)
	return func(text string) bool { return part == "" || strings.Contains(strings.ToLower(text), part) }
}

// rank returns the first of the things that match, on all loops, and how many do.
func rank[T any](b *Broker, limit int, order func(a, b T) int, walk func(*dispatch.Dispatcher, func(T), func()), matches func(T) bool) (first []T, matched int) {
	limit = pageSize(limit)
	for _, r := range surveyLoops(b, func(d *dispatch.Dispatcher, done func(*ranking[T])) {
		r := &ranking[T]{limit: limit, order: order}
		walk(d, func(v T) {
			if matches(v) {
				r.offer(v)
			}
		}, func() { done(r) })
	}) {
		first, matched = append(first, r.kept...), matched+r.offered
	}
	slices.SortFunc(first, order)
	return first[:min(limit, len(first))], matched
}

// A ranking keeps at least the first limit of what it is offered, and under twice as many.
type ranking[T any] struct {
	limit, offered int
	order          func(a, b T) int
	kept           []T
	full           bool // kept starts with limit values, in order
}

func (r *ranking[T]) offer(v T) {
	if r.offered++; r.full && r.order(v, r.kept[r.limit-1]) >= 0 {
		return
	}
	if r.kept = append(r.kept, v); len(r.kept) == 2*r.limit {
		slices.SortFunc(r.kept, r.order)
		r.kept, r.full = r.kept[:r.limit], true
	}
}
