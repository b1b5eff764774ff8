//go:build !linux

package link

// Only Linux has a poller.
type poller struct{}

func (*poller) stop() {}

// Add is [Loop.Watch] on this system.
func (l *Loop) Add(c *Conn) error {
	l.Watch(c)
	return nil
}
