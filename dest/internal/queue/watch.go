package queue

// seatCost is the memory of a seat that is not part of its consumer.
const seatCost = 128

// IsWatched reports whether a pattern's consumer has a seat at the queue.
func (q *Queue) IsWatched() bool { return q != nil && q.watchers > 0 }

// Reseat gives a seat to each of these patterns' consumers, and takes away those
// of others. It reports false if there was no memory for some.
func (q *Queue) Reseat(watchers []*Consumer) (complete bool) {
	unseated := map[*Consumer]bool{}
	for _, c := range watchers {
		unseated[c] = true
	}
	q.pauses++
	for s := range q.seats.All {
		if c := s.consumer; c.Pattern && !unseated[c] {
			s.unseat()
			q.watchers--
			q.engine.countSeats(c, -1)
			q.stock.Account.Add(-seatCost)
		}
		delete(unseated, s.consumer)
	}
	complete = true
	for _, c := range watchers {
		if unseated[c] && !c.cancelled && !q.seatWatcher(c) {
			complete = false
		}
	}
	q.pauses--
	q.serve()
	return complete
}

// seatWatcher adds a seat if there is memory for it, of which one connection's seats get
// a sixteenth. A full broker must still be drained, so a queue's first is never refused.
func (q *Queue) seatWatcher(c *Consumer) bool {
	if q.watchers == 0 {
		q.stock.Account.Add(seatCost)
	} else if int64(q.engine.seated[c.Connection]) > q.engine.Budget.Limit()/16 || !q.stock.Account.StoreFor(0, seatCost) {
		return false
	}
	q.engine.Spend(20)
	q.watchers++
	q.engine.countSeats(c, 1)
	q.sit(new(seat), c)
	q.engine.offer(c)
	return true
}

// countSeats notes the most that a pattern's consumer can cost so many more queues.
func (en *Engine) countSeats(c *Consumer, seats int) {
	cost := seatCost
	if c.NeedsPolicy() {
		cost += specialCost + viewCost
	}
	if en.seated[c.Connection] += seats * cost; en.seated[c.Connection] == 0 {
		delete(en.seated, c.Connection)
	}
}
