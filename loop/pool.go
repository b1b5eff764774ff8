package loop

import (
	"context"
	"runtime"
	"sync"
)

// A pool runs password checks, which are too slow for a loop.
type pool struct {
	jobs chan func()
}

// maxWaitingLogins is about a minute of bcrypt for one worker.
const maxWaitingLogins = 1024

// slowWorkers is how many goroutines may compute beside the loops, for each kind of slow work.
// GOMAXPROCS follows a container's CPU quota, as NumCPU does not.
func slowWorkers() int { return max(1, min(runtime.NumCPU(), runtime.GOMAXPROCS(0))/4) }

func newPool(stopping context.Context, workers *sync.WaitGroup) *pool {
	p := &pool{jobs: make(chan func(), maxWaitingLogins)}
	for range slowWorkers() {
		workers.Go(func() {
			for {
				select {
				case job := <-p.jobs:
					job()
				case <-stopping.Done():
					return
				}
			}
		})
	}
	return p
}

// submit reports false, rather than wait, if the pool is too far behind.
func (p *pool) submit(job func()) bool {
	select {
	case p.jobs <- job:
		return true
	default:
		return false
	}
}
