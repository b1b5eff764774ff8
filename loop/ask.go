package loop

import (
	"errors"
	"fmt"
	"sync"

	"xtomp/loop/internal/dispatch"
)

// Only a loop may touch its dispatcher, so other goroutines ask by mail and wait.

// ErrNotFound reports that there is no such destination or connection.
var ErrNotFound = errors.New("not found")

func noDestination(name string) error { return fmt.Errorf("destination %.300q: %w", name, ErrNotFound) }

var errStopped = errors.New("the broker is stopping or has stopped")

// hold keeps the loops running until the caller unlocks running. It fails at
// once during a drain, which may be long.
func (b *Broker) hold() error {
	if b.stopping.Err() != nil {
		return errStopped
	}
	if b.running.RLock(); b.stopped {
		b.running.RUnlock()
		return errStopped
	}
	return nil
}

// surveyLoops starts a job on every loop, and returns the results in their
// order once each has called done, which may take many turns. The loops must
// stay until then: see [Broker.hold].
func surveyLoops[T any](b *Broker, start func(d *dispatch.Dispatcher, done func(T))) []T {
	var answered sync.WaitGroup
	results := make([]T, len(b.group.Loops()))
	for i, d := range b.group.Loops() {
		answered.Add(1)
		d.Post(func(d *dispatch.Dispatcher) {
			start(d, func(result T) {
				results[i] = result
				answered.Done()
			})
		})
	}
	answered.Wait()
	return results
}

// askLoops is surveyLoops for an answer that takes one turn.
func askLoops[T any](b *Broker, ask func(*dispatch.Dispatcher) T) []T {
	return surveyLoops(b, func(d *dispatch.Dispatcher, done func(T)) {
		var answer T
		defer func() { done(answer) }() // even after a panic
		answer = ask(d)
	})
}

// tellLoops is askLoops with no answer.
func (b *Broker) tellLoops(do func(*dispatch.Dispatcher)) {
	askLoops(b, func(d *dispatch.Dispatcher) struct{} {
		do(d)
		return struct{}{}
	})
}

// tellLoop is tellLoops for one of them.
func tellLoop(d *dispatch.Dispatcher, do func(*dispatch.Dispatcher)) {
	done := make(chan struct{})
	d.Post(func(d *dispatch.Dispatcher) {
		defer close(done)
		do(d)
	})
	<-done
}

// askOwner runs a job on the loop that owns a destination, and holds the loops for it.
func askOwner[T any](b *Broker, name string, ask func(d *dispatch.Dispatcher, done func(T))) (answer T, err error) {
	if err := b.hold(); err != nil {
		return answer, err
	}
	defer b.running.RUnlock()
	owner := b.group.Owner(b.settings.Load(), name)
	if owner == nil {
		return answer, noDestination(name)
	}
	answers := make(chan T, 1)
	owner.Post(func(d *dispatch.Dispatcher) { ask(d, func(answer T) { answers <- answer }) })
	return <-answers, nil
}
