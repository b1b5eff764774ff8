// Package faults makes a broker misbehave on cue, and records what clients
// send, so that clients can be tested against it.
//
// An [Edge] stands between each connection and its socket. It sees frames as the
// session parses and writes them, so it parses nothing twice, and it works alike
// over TCP, TLS and WebSocket. It keeps no frame for itself. One that it delays
// stays where the session has it, so that order, max_memory and a queue's
// promises hold as they do when a real network is slow.
//
// A broker without faults has no [Layer], and its connections have no Edge.
package faults

import (
	"sync"
	"sync/atomic"
	"time"

	"xtomp/conf"
	"xtomp/internal/memory"
	"xtomp/internal/timers"
	"xtomp/limits"
	"xtomp/loop/internal/dispatch"
)

// A Layer is the faults of one broker. It is safe for concurrent use.
type Layer struct {
	Rules    Rules
	Recorder Recorder

	group   *dispatch.Group
	stopped atomic.Bool

	mu    sync.Mutex // held to post to a loop, which must not happen after Stop
	edges map[*Edge]bool
}

// New returns a layer with the rules and the record of a configuration.
func New(group *dispatch.Group, cfg *conf.Config) *Layer {
	l := &Layer{group: group, edges: map[*Edge]bool{}}
	l.Recorder.budget, l.Recorder.account = &group.Memory, memory.Open(&group.Memory, limits.Working)
	l.Configure(cfg)
	return l
}

// Configure applies a new configuration.
func (l *Layer) Configure(cfg *conf.Config) {
	l.Rules.Configure(cfg.FaultRules)
	l.Recorder.SetLimit(cfg.Record)
}

// Wake has every edge look at the clock, which has been moved.
func (l *Layer) Wake() { l.each((*Edge).wake) }

// ResetAll resets every connection.
func (l *Layer) ResetAll() {
	l.each(func(e *Edge) { e.cutOff("reset", "the test dropped the connection") })
}

// Unread reports whether a socket of this loop has input that is about to be read. It runs on the loop.
func (l *Layer) Unread(loop *dispatch.Dispatcher) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for e := range l.edges {
		if e.loop == loop && !e.in.stopped && !e.in.ended && e.Socket.Unread() > 0 {
			return true
		}
	}
	return false
}

// Due returns when the next wait on this loop ends, or 0. It runs on the loop.
func (l *Layer) Due(loop *dispatch.Dispatcher) (due time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for e := range l.edges {
		if e.loop == loop {
			due = timers.Earliest(due, e.due)
		}
	}
	return due
}

// Stop ends every delay, so that a broker can drain. It must come before the loops stop.
func (l *Layer) Stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stopped.Store(true)
	for e := range l.edges {
		e.post((*Edge).wake)
	}
}

func (l *Layer) each(do func(*Edge)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped.Load() {
		return
	}
	for e := range l.edges {
		e.post(do)
	}
}

// ring is an edge's timer. It runs on a goroutine of its own.
func (l *Layer) ring(e *Edge) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.stopped.Load() {
		e.post((*Edge).wake)
	}
}

func (l *Layer) add(e *Edge) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.edges[e] = true
}

func (l *Layer) remove(e *Edge) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.edges, e)
}
