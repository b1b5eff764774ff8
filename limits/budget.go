package limits

import "sync/atomic"

// A Use is a class of memory. The classes differ in how room is won back.
type Use int

const (
	// Working memory belongs to connections: backlogs, unfinished frames,
	// subscriptions. Cutting a connection frees it.
	Working Use = iota
	// Stored memory has been promised to someone, so it is refused up front.
	Stored
	// History is stored memory that gives way to everything else.
	History
	// Replay is what a destination has dropped and a subscriber has yet to be
	// sent. Only that subscriber's progress, or its end, frees it.
	Replay
)

// A Budget counts the bytes that clients make a broker keep. It is safe for
// concurrent use.
type Budget struct {
	limit atomic.Int64
	used  [Replay + 1]atomic.Int64
}

// SetLimit sets the size of the budget, which is max_memory.
func (b *Budget) SetLimit(bytes int64) { b.limit.Store(bytes) }

// Limit returns the size of the budget.
func (b *Budget) Limit() int64 { return b.limit.Load() }

// Add counts bytes that are kept whether or not they fit. A negative count
// gives them back.
func (b *Budget) Add(use Use, bytes int) { b.used[use].Add(int64(bytes)) }

// Store counts bytes as [Stored] if they fit, and reports whether they did.
// History does not stand in their way: see [Budget.Crowded].
func (b *Budget) Store(bytes int) bool {
	return addWithin(&b.used[Stored], int64(bytes), b.storeLimit())
}

// StoreFor is [Budget.Store] for a destination that already holds so much. One
// that holds under 1/64 of the budget may go on to seven eighths of it, so that
// an abandoned queue does not stop the others.
func (b *Budget) StoreFor(held, bytes int) bool {
	if limit := b.Limit(); int64(held) < limit/64 {
		return addWithin(&b.used[Stored], int64(bytes), limit/8*7)
	}
	return b.Store(bytes)
}

// Used returns the bytes counted, of every use.
func (b *Budget) Used() int64 {
	return b.UsedFor(Working) + b.UsedFor(Stored) + b.UsedFor(History) + b.UsedFor(Replay)
}

// UsedFor returns the bytes counted for one use.
func (b *Budget) UsedFor(use Use) int64 { return b.used[use].Load() }

// Exceeded reports whether more is kept than the limit allows.
func (b *Budget) Exceeded() bool { return b.Used() > b.Limit() }

// Crowded reports whether history takes room that something else needs. History
// does not give way to [Replay]: a stalled replay must not cost other topics theirs.
func (b *Budget) Crowded() bool {
	history := b.UsedFor(History)
	kept := history + b.UsedFor(Stored)
	return history > 0 && (kept > b.storeLimit() || kept+b.UsedFor(Working) > b.Limit())
}

// storeLimit leaves a quarter for working memory, so that consumers can still
// connect and drain a broker that is full.
func (b *Budget) storeLimit() int64 { return b.Limit() / 4 * 3 }

// addWithin adds n if the sum stays within the limit. Adding first and undoing
// it on failure would make a neighbour refuse what fits.
func addWithin(count *atomic.Int64, n, limit int64) bool {
	for was := count.Load(); was+n <= limit; was = count.Load() {
		if count.CompareAndSwap(was, was+n) {
			return true
		}
	}
	return false
}
