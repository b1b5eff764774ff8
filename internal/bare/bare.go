// Package bare is the yardstick for fan-out: a server that does nothing but
// the writes. It passes its publisher's bytes to every subscriber unread, on
// one thread, so what it costs is what the kernel costs.
package bare

import (
	"net"
	"sync"
)

// batchSize is the most that one write carries.
const batchSize = 256 << 10

type server struct {
	mu          sync.Mutex
	subscribers []net.Conn
}

// Serve relays for the clients of l until l is closed.
//
// A client sends 'C' to be greeted, then 'S' to subscribe. Anything else makes
// it the publisher.
func Serve(l net.Listener) error {
	s := &server{}
	for {
		c, err := l.Accept()
		if err != nil {
			return err
		}
		go s.serve(c)
	}
}

func (s *server) serve(c net.Conn) {
	defer c.Close()
	var first [1]byte
	for {
		if _, err := c.Read(first[:]); err != nil {
			return
		}
		switch first[0] {
		case 'C':
			_, _ = c.Write([]byte("CONNECTED\nversion:1.2\n\n\x00"))
		case 'S':
			s.mu.Lock()
			s.subscribers = append(s.subscribers, c)
			_, _ = c.Write([]byte("RECEIPT\nreceipt-id:subscribed\n\n\x00"))
			s.mu.Unlock()
		default:
			s.broadcast(first[:])
			s.relay(c)
			return
		}
	}
}

func (s *server) relay(publisher net.Conn) {
	batch := make([]byte, batchSize)
	for {
		n, err := publisher.Read(batch)
		if err != nil {
			return
		}
		s.broadcast(batch[:n])
	}
}

// broadcast writes to every subscriber, and forgets those that have left.
func (s *server) broadcast(batch []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	live := s.subscribers[:0]
	for _, c := range s.subscribers {
		if _, err := c.Write(batch); err == nil {
			live = append(live, c)
		}
	}
	s.subscribers = live
}
