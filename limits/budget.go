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
)

// A Budget counts the bytes that clients make a broker keep. It is safe for
// concurrent use.
type Budget struct {
	limit atomic.Int64
	used  [History + 1]atomic.Int64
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

// Used returns the bytes counted, of every use.
func (b *Budget) Used() int64 {
	return b.used[Working].Load() + b.used[Stored].Load() + b.used[History].Load()
}

// UsedFor returns the bytes counted of one use.
func (b *Budget) UsedFor(use Use) int64 { return b.used[use].Load() }

// Exceeded reports whether more is kept than the limit allows.
func (b *Budget) Exceeded() bool { return b.Used() > b.Limit() }

// Crowded reports whether history takes room that something else needs.
func (b *Budget) Crowded() bool {
	history := b.used[History].Load()
	return history > 0 && (history+b.used[Stored].Load() > b.storeLimit() || b.Exceeded())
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
