package dest

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"xtomp/dest/internal/record"
	"xtomp/dest/internal/stock"
)

// A recordKind says what a saved record holds. The values are part of the format.
type recordKind uint8

const (
	floorRecord       recordKind = 1 // ids that a topic, or with no name any topic, may have had and not kept
	declarationRecord recordKind = 2
	feedRecord        recordKind = 3
	queuedRecord      recordKind = 4
	heldRecord        recordKind = 5
	historyRecord     recordKind = 6
	valueRecord       recordKind = 7
	scheduledRecord   recordKind = 8
	dedupRecord       recordKind = 9
)

// saved is one record. Its times count from the moment of saving.
type saved struct {
	kind recordKind
	// home is the destination whose table it belongs in. name is its own, if that is another.
	home, name  []byte
	homeIsQueue bool

	Message               // its Expires is what was left of its life, if it is mortal
	mortal  bool          // the message expires
	age     time.Duration // of a queued or held message
	left    time.Duration // until a scheduled message is due, or a dedup-id is forgotten
	period  time.Duration // of a scheduled message
	count   int           // the joins that a held message is owed, or the repeats of a scheduled one
	marked  bool          // a queued message has a dropped header, or a scheduled one has been delivered
	floor   uint64        // of a topic or of its held messages
	id      string        // a dedup-id
	limits  stock.Size    // the max_messages and max_bytes that a message was stored under

	declaration         Declaration
	dropped, unreported uint64
	feed                Feed
	selector            string
	viewer              []byte
}

func (s *saved) codeHome(c *record.Codec) {
	record.Number(c, &s.kind)
	c.Flags(&s.homeIsQueue)
	c.Bytes(&s.home)
}

// code writes or reads the record, and so defines the format.
func (s *saved) code(c *record.Codec) {
	s.codeHome(c)
	c.Bytes(&s.name)
	switch s.kind {
	case floorRecord:
		record.Number(c, &s.floor)
	case declarationRecord:
		d, a := &s.declaration, &s.declaration.Arguments
		c.Flags(&d.Private, &d.Sole)
		c.Strings(&d.Like, &d.User, &a.DeadLetter, &a.Other)
		record.Number(c, &a.MaxPriority)
		record.Number(c, &a.MaxLength)
		record.Number(c, &a.Expiry)
		record.Number(c, &a.IdleExpiry)
		record.Number(c, &s.dropped)
		record.Number(c, &s.unreported)
	case feedRecord:
		c.Flags(&s.feed.Pattern, &s.feed.NoLocal, &s.feed.Readdress)
		c.Strings(&s.feed.Topic, &s.feed.Filter, &s.selector)
		c.Bytes(&s.viewer)
	case dedupRecord:
		c.Strings(&s.id)
		record.Number(c, &s.left)
	default:
		s.codeMessage(c)
	}
}

func (s *saved) codeMessage(c *record.Codec) {
	limited := s.limits != stock.Size{}
	if c.Flags(&s.mortal, &s.Dead, &s.Grouped, &s.marked, &limited); limited {
		record.Number(c, &s.limits.Messages)
		record.Number(c, &s.limits.Bytes)
	}
	record.Number(c, &s.ID)
	record.Number(c, &s.Expires)
	c.Bytes(&s.Data)
	switch s.kind {
	case queuedRecord:
		record.Number(c, &s.Deliveries)
		record.Number(c, &s.age)
	case heldRecord:
		record.Number(c, &s.floor)
		record.Number(c, &s.count)
		record.Number(c, &s.age)
	case historyRecord:
		record.Number(c, &s.floor)
	case scheduledRecord:
		record.Number(c, &s.left)
		record.Number(c, &s.period)
		record.Number(c, &s.count)
	default:
	}
}

// read decodes a record, and checks all that the table would otherwise take on trust.
func (s *saved) read(data []byte) error {
	c := record.Reader(data)
	if s.code(&c); s.kind < floorRecord || s.kind > dedupRecord {
		return fmt.Errorf("a record is of the unknown kind %d", s.kind)
	}
	if err := c.End(); err != nil {
		return err
	}
	if len(s.name) == 0 {
		s.name = s.home
	}
	if s.kind < queuedRecord || s.kind == dedupRecord {
		return nil
	}
	start := []byte(idRoom)
	if s.kind != scheduledRecord {
		start = append(strconv.AppendUint(start[:len("message-id:")], s.ID, 10), '\n')
	}
	if !bytes.HasPrefix(s.Data, start) || !bytes.HasSuffix(s.Data, []byte{0}) || !bytes.Contains(s.Data[len(start):], []byte("\n\n")) ||
		s.Data[len(start)] == '\n' || s.ID > math.MaxInt64 || s.Deliveries < 0 || s.period < 0 || s.count < 0 || s.count > math.MaxInt32 && s.kind == heldRecord {
		return errors.New("a record's message is malformed")
	}
	return nil
}

// RecordHome returns the destination whose table a record of [Table.Save] belongs
// in: for a queue that a topic feeds, the topic. A record with no name is for every table.
func RecordHome(data []byte) (name string, queue bool) {
	var s saved
	c := record.Reader(data)
	s.codeHome(&c)
	return string(s.home), s.homeIsQueue
}

// An Archive has what saving and restoring need from the caller.
type Archive struct {
	// Keep, if set, says which destinations are saved.
	Keep func(name string) bool
	// EncodeViewer and DecodeViewer carry each [Feed.Viewer] that is not nil.
	EncodeViewer func(viewer any) []byte
	DecodeViewer func([]byte) (viewer any, err error)
	// Stopped is the time from the save to the restore, which counts toward every deadline.
	Stopped time.Duration
}
