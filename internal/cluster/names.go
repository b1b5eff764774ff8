package cluster

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"slices"
	"strings"
)

// A namespace is the name of a cluster, and makes the names that it has in NATS.
type namespace string

func (n namespace) prefix(kind string) string { return "xtomp." + string(n) + "." + kind + "." }

// escape makes one token of any text, reversibly.
func escape(text string) string {
	const digits = "0123456789ABCDEF"
	if text == "" {
		return "%"
	}
	token := make([]byte, 0, len(text))
	for _, c := range []byte(text) {
		if isPlain(rune(c)) || c == '/' {
			token = append(token, c)
		} else {
			token = append(token, '%', digits[c>>4], digits[c&15])
		}
	}
	return string(token)
}

func isPlain(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_'
}

func unescape(token string) (text string, ok bool) {
	if token == "%" {
		return "", true
	}
	text, err := url.PathUnescape(token)
	return text, err == nil
}

// topic returns the subject of a topic: a token for each directory, with its
// slash, and one for each segment. Wildcards stay as they are.
func (n namespace) topic(name string) string {
	tokens := strings.SplitAfter(name, "/")
	last := len(tokens) - 1
	tokens = append(tokens[:last], strings.Split(tokens[last], ".")...)
	for i, token := range tokens {
		if token != "*" && token != ">" {
			tokens[i] = escape(token)
		}
	}
	return n.prefix("t") + strings.Join(tokens, ".")
}

// topicName undoes topic. Anyone may publish to NATS, so it checks that this is
// the one subject of a name without wildcards.
func (n namespace) topicName(subject string) (name string, ok bool) {
	rest, _ := strings.CutPrefix(subject, n.prefix("t"))
	for token := range strings.SplitSeq(rest, ".") {
		text, ok := unescape(token)
		if !ok || text == "*" || text == ">" || text == "#" {
			return "", false
		}
		if name += text; !strings.HasSuffix(text, "/") {
			name += "."
		}
	}
	name = strings.TrimSuffix(name, ".")
	return name, !strings.Contains(name, "\x00") && n.topic(name) == subject
}

// patterns returns the subjects that cover a name or a wildcard. NATS has no
// "#", so it and all behind it become ">" or nothing, which may bring too much.
func (n namespace) patterns(name string) []string {
	start := strings.LastIndexByte(name, '/') + 1
	segments := strings.Split(name[start:], ".")
	i := slices.Index(segments, "#")
	if i < 0 {
		return []string{n.topic(name)}
	}
	stem := name[:start] + strings.Join(segments[:i], ".")
	if i == 0 {
		return []string{n.topic(stem + ">")}
	}
	return []string{n.topic(stem), n.topic(stem + ".>")}
}

// replies returns the start of the subjects for one node's temporary queues.
func (n namespace) replies(epoch string) string { return n.prefix("r") + escape(epoch) + "." }

// nowhere returns a subject that no broker listens to.
func (n namespace) nowhere() string { return n.prefix("x") + "x" }

// queue returns the start of a queue's subjects, which end with a filter value.
func (n namespace) queue(name string) string { return n.prefix("q") + escape(name) + "." }

// stream returns the name of a queue's stream.
func (n namespace) stream(name string) string {
	return "xtomp_" + string(n) + "_" + label(name, string(n)+"."+name)
}

// queueName undoes queue, for any of the queue's subjects.
func (n namespace) queueName(subject string) (name string, ok bool) {
	rest, found := strings.CutPrefix(subject, n.prefix("q"))
	token, _, _ := strings.Cut(rest, ".")
	name, ok = unescape(token)
	return name, found && ok
}

// durableName returns the name of JetStream's consumer for one filter value of a queue.
func durableName(filter string) string {
	if filter == "" {
		return "all"
	}
	return label(filter, filter)
}

// label makes a name that JetStream can give to a directory: something for
// people to recognize, and a hash that tells it from its like.
func label(text, identity string) string {
	readable := strings.Join(strings.FieldsFunc(text, func(c rune) bool { return !isPlain(c) }), "-")
	return readable[:min(len(readable), 64)] + "_" + digest(identity)[:24]
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
