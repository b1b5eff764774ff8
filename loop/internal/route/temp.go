package route

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"slices"
	"strconv"
	"time"

	"xtomp/conf"
	"xtomp/frame"
	"xtomp/limits"
)

// A temporary queue has three names:
//
//	/temp-queue/x                              for its connection
//	/reply-queue/EPOCH.SESSION.SIGNATURE.x     public, for responders
//	/reply-queue/SESSION/temp-queue/x          private, in the table of its connection's loop
//
// The signature lets any loop trust a responder's name with nothing remembered,
// so a client may use a new temporary queue for every request. A temporary topic
// is named in the same ways, with topicMark after the session in its public name.
const (
	tempPrefix      = "/temp-queue/"
	tempTopicPrefix = "/temp-topic/"
	topicMark       = "t"
	replyPrefix     = "/reply-queue/"
)

// tempRoutes returns the rule of every temporary queue, of every such topic, and
// of those of other nodes. A block named /temp-queue/* can set its limits. What a
// subscriber leaves behind goes at once, as idle.
func tempRoutes(configured []conf.Destination) (own, topic, foreign *Route) {
	d := conf.NewDestination(tempPrefix + "*")
	if i := slices.IndexFunc(configured, func(c conf.Destination) bool { return c.Name == d.Name }); i >= 0 {
		d.MaxMessageSize, d.MaxMessages, d.Prefetch = configured[i].MaxMessageSize, configured[i].MaxMessages, configured[i].Prefetch
	}
	topic = New(d)
	topic.Slow = Disconnect // a requester must not hold up its responder
	d.MinDelivery, d.IdleExpiry = 1, time.Nanosecond
	own, foreign = New(d), New(d)
	foreign.Shared = true
	return own, topic, foreign
}

// TempRoute returns the route of a temporary destination as its connection calls
// it, or nil for any other name.
func (s *Settings) TempRoute(name []byte) *Route {
	if bytes.HasPrefix(name, []byte(tempPrefix)) || isTempTopic(name) && s.Compat && s.Dialect != "rabbitmq" {
		return s.tempRoute(name)
	}
	return nil
}

func (s *Settings) tempRoute(temp []byte) *Route {
	if isTempTopic(temp) {
		return s.TempTopic
	}
	return s.Temp
}

func isTempTopic(name []byte) bool { return bytes.HasPrefix(name, []byte(tempTopicPrefix)) }

// IsReply reports whether a name is the public or private one of a temporary queue.
func IsReply(name []byte) bool { return bytes.HasPrefix(name, []byte(replyPrefix)) }

// Private returns the name of a session's temporary queue in its table.
func Private(session uint64, temp []byte) string {
	return replyPrefix + strconv.FormatUint(session, 10) + string(temp)
}

// SplitPrivate undoes [Private].
func SplitPrivate(name []byte) (session uint64, temp []byte) {
	name = name[len(replyPrefix):]
	slash := max(0, bytes.IndexByte(name, '/'))
	id, _ := frame.Number(name[:slash])
	return uint64(id), name[slash:]
}

// splitPublic returns the epoch, session, signature and suffix of a public name.
func splitPublic(name []byte) [][]byte {
	return bytes.SplitN(name[len(replyPrefix):], []byte("."), 4)
}

// EpochOf returns the run of a broker that a public name belongs to.
func EpochOf(public []byte) string { return string(splitPublic(public)[0]) }

// Replies makes and reads the public names of temporary queues. It keeps a
// hash and its latest answers, so each loop needs one of its own.
type Replies struct {
	layout Layout
	epoch  string
	mac    hash.Hash
	recent [61]publicName // by session; a prime, since a loop's sessions are evenly spaced
}

type publicName struct {
	session      uint64
	temp, public []byte
}

// NewReplies takes the epoch and the secret key that all loops of a broker share.
func NewReplies(l Layout, epoch string, key []byte) *Replies {
	return &Replies{layout: l, epoch: epoch, mac: hmac.New(sha256.New, key)}
}

func (r *Replies) sign(session, suffix []byte) []byte {
	r.mac.Reset()
	r.mac.Write(bytes.Join([][]byte{session, suffix}, []byte(".")))
	return hex.AppendEncode(nil, r.mac.Sum(nil)[:16])
}

// Public returns the name under which responders reach a session's temporary queue.
func (r *Replies) Public(session uint64, temp []byte) []byte {
	known := &r.recent[session%uint64(len(r.recent))]
	if known.session != session || !bytes.Equal(known.temp, temp) {
		id, suffix := strconv.AppendUint(nil, session, 10), temp[len(tempPrefix):]
		if isTempTopic(temp) {
			id, suffix = append(id, topicMark...), temp[len(tempTopicPrefix):]
		}
		known.session, known.temp = session, bytes.Clone(temp)
		known.public = bytes.Join([][]byte{[]byte(replyPrefix + r.epoch), id, r.sign(id, suffix), suffix}, []byte("."))
	}
	return known.public
}

// Resolve sets the target for a SEND by this session to its own temporary
// queue, or to anyone's public name. The target may keep name.
func (r *Replies) Resolve(to *Target, s *Settings, session uint64, name []byte) *limits.Error {
	temp := name
	to.Address = Address{Kind: Reply}
	if IsReply(name) {
		parts := splitPublic(name)
		if len(parts) < 4 || len(name) > 2*limits.NameCeiling {
			return notOurs(name)
		}
		prefix := tempPrefix
		digits, isTopic := bytes.CutSuffix(parts[1], []byte(topicMark))
		if isTopic {
			prefix = tempTopicPrefix
		}
		id, _ := frame.Number(digits)
		session, temp = uint64(id), append([]byte(prefix), parts[3]...)
		if string(parts[0]) != r.epoch {
			to.Kind = Late
		} else if !hmac.Equal(name, r.Public(session, temp)) {
			return notOurs(name)
		}
	}
	to.Name, to.Route, to.Owner = []byte(Private(session, temp)), s.tempRoute(temp), r.layout.Home(session)
	to.Encoder.Reset(temp)
	if Padded(temp) {
		return limits.DestinationUnknown.Errorf("%.80q has padding, and headers are never trimmed", name)
	}
	if to.Kind == Late && r.layout.Clustered {
		to.Address, to.Owner = Address{Kind: Foreign, Name: name, Route: s.foreignTemp}, r.layout.Local
	}
	return CheckLength("destination", temp)
}

func notOurs(name []byte) *limits.Error {
	return limits.DestinationUnknown.Errorf("%.80q is not a reply-to name from this broker", name)
}

// Epoch returns what tells this run of the broker from another.
func (r *Replies) Epoch() string { return r.epoch }
