package loop

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"xtomp/conf"
	"xtomp/dest"
)

// An audit is log_messages. The loops copy records into a bounded buffer, and
// a goroutine writes them, so that a slow or full disk costs records and
// nothing else. It has no buffer or goroutine until a destination asks for it.
type audit struct {
	log  zerolog.Logger
	file auditFile

	chunks   chan chunk
	buffered atomic.Int64 // bytes in chunks, or being written
	trouble  chan error   // why records were lost, if that has not been reported yet

	written, lost atomic.Uint64 // messages
	failing       atomic.Bool   // the log's last word on the matter was a failure

	writer, reporter sync.WaitGroup
	stopped          chan struct{}
}

// A chunk is whole records.
type chunk struct {
	data     []byte
	messages int
}

const (
	auditBytes, auditChunks = 32 << 20, 1 << 16 // the bounds of the buffer
	auditWrite              = 256 << 10         // small chunks are joined up to this
	auditQuiet              = 10 * time.Second  // between reports of lost records
)

var errAuditBehind = errors.New("messages arrive faster than the disk takes them")

// configure must return before the loops learn of the configuration. If it
// fails, nothing has changed.
func (a *audit) configure(cfg *conf.Config, log zerolog.Logger) error {
	if !slices.ContainsFunc(cfg.Destinations, func(d conf.Destination) bool { return d.LogMessages }) {
		a.file.close()
		return nil
	}
	if err := a.file.use(filepath.Join(cfg.LogMessagesDir, "uber.stomp")); err != nil {
		return fmt.Errorf("log_messages: %w", err)
	}
	if a.chunks == nil {
		a.log, a.chunks = log, make(chan chunk, auditChunks)
		a.trouble, a.stopped = make(chan error, 1), make(chan struct{})
		a.writer.Go(a.write)
		a.reporter.Go(a.report)
	}
	return nil
}

// record is called on the loops.
func (a *audit) record(msgs []dest.Message) {
	size := int64(len(msgs))
	for i := range msgs {
		size += int64(len(msgs[i].Data))
	}
	// An empty buffer takes anything, so that no message is too large to log.
	if total := a.buffered.Add(size); total <= auditBytes || total == size {
		data := make([]byte, 0, size)
		for i := range msgs {
			data = append(append(data, msgs[i].Data...), '\n')
		}
		select {
		case a.chunks <- chunk{data, len(msgs)}:
			return
		default:
		}
	}
	a.buffered.Add(-size)
	a.lose(len(msgs), errAuditBehind)
}

func (a *audit) lose(messages int, why error) {
	a.lost.Add(uint64(messages))
	select {
	case a.trouble <- why:
	default:
	}
}

func (a *audit) write() {
	defer a.file.close()
	for first := range a.chunks {
		chunks, size := []chunk{first}, len(first.data)
		for size < auditWrite && len(a.chunks) > 0 {
			c := <-a.chunks
			chunks, size = append(chunks, c), size+len(c.data)
		}
		n, err := a.file.append(chunks)
		a.buffered.Add(int64(-size))
		a.written.Add(uint64(messagesIn(chunks[:n])))
		if err != nil {
			a.lose(messagesIn(chunks[n:]), err)
		} else if a.failing.Swap(false) {
			a.log.Info().Uint64("lost_total", a.lost.Load()).Msg("the message log is being written again")
		}
	}
}

func messagesIn(chunks []chunk) (n int) {
	for _, c := range chunks {
		n += c.messages
	}
	return n
}

// report is apart from write, which may be stuck on the disk just when there is most to say.
func (a *audit) report() {
	var reported uint64
	tell := func(why error) {
		if lost := a.lost.Load(); lost > reported {
			a.failing.Store(true)
			a.log.Error().Err(why).Uint64("lost", lost-reported).Msg("messages are missing from the message log")
			reported = lost
		}
	}
	trouble := a.trouble // nil while keeping quiet
	var quiet <-chan time.Time
	for {
		select {
		case why := <-trouble:
			tell(why)
			trouble, quiet = nil, time.After(auditQuiet)
		case <-quiet:
			trouble, quiet = a.trouble, nil
		case <-a.stopped:
			if len(a.trouble) > 0 {
				tell(<-a.trouble)
			}
			return
		}
	}
}

// stop writes what is buffered, if the disk takes it in time. The loops must have stopped.
func (a *audit) stop(patience time.Duration) {
	if a.chunks == nil {
		return
	}
	close(a.chunks)
	flushed := make(chan struct{})
	go func() {
		a.writer.Wait()
		close(flushed)
	}()
	select {
	case <-flushed:
	case <-time.After(patience):
		a.log.Error().Int64("bytes", a.buffered.Load()).Msg("the end of the message log was not written within drain_timeout")
	}
	close(a.stopped)
	a.reporter.Wait()
}
