package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"xtomp/internal/uplink"
	"xtomp/limits"
)

// The codes of JetStream's errors, as in the server's errors.json.
const (
	accountFull     jetstream.ErrorCode = 10002
	noPeers         jetstream.ErrorCode = 10005
	serverFull      jetstream.ErrorCode = 10023
	consumersLimit  jetstream.ErrorCode = 10026
	streamsLimit    jetstream.ErrorCode = 10027
	noMemoryLeft    jetstream.ErrorCode = 10028 // to reserve for a stream
	noStorageLeft   jetstream.ErrorCode = 10047
	messageTooLarge jetstream.ErrorCode = 10054
	storeFailed     jetstream.ErrorCode = 10077 // for a stream's limits, among other causes
	sizeRequired    jetstream.ErrorCode = 10113
	idInProcess     jetstream.ErrorCode = 10158
	batchesDisabled jetstream.ErrorCode = 10205
	tooManyBatches  jetstream.ErrorCode = 10211
)

// codeOf returns 0 for an error that is not JetStream's.
func codeOf(err error) jetstream.ErrorCode {
	if refused := new(*jetstream.APIError); errors.As(err, refused) {
		return (*refused).ErrorCode
	}
	return 0
}

// describe says in a few words why something failed.
func describe(err error) string {
	var refused *jetstream.APIError
	switch {
	case errors.Is(err, context.Canceled):
		return "the connection was lost"
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("JetStream did not answer within %v", patience)
	case errors.Is(err, nats.ErrNoResponders):
		return "JetStream is not running; start nats-server with --jetstream"
	case errors.As(err, &refused):
		return refused.Description
	}
	return err.Error()
}

// away is the refusal for a SEND that NATS did not confirm, and may have taken.
func away(cause any) *limits.Error {
	return limits.General.Errorf("the destination is shared, and NATS did not confirm the message: %q", fmt.Sprint(cause))
}

// explain returns the refusal for a SEND to a queue. Any word but general
// promises that the message was not stored.
func explain(q uplink.Queue, err error) *limits.Error {
	switch code, cause := codeOf(err), describe(err); {
	case code == storeFailed && strings.Contains(cause, "maximum messages"):
		return limits.QueueFull.Errorf("%q has no room under the %d of max_messages", q.Name, q.MaxMessages)
	case code == storeFailed && strings.Contains(cause, "maximum bytes"):
		return limits.QueueFull.Errorf("%q has no room under the max_bytes of its stream", q.Name)
	case code == storeFailed && strings.Contains(cause, "maximum"), code == accountFull, code == serverFull:
		return limits.QueueFull.Errorf("JetStream has no room for %q: %q", q.Name, cause)
	case code == streamsLimit, code == noMemoryLeft, code == noStorageLeft:
		return limits.DestinationFull.Errorf("JetStream allows no stream for %q: %q", q.Name, cause)
	case code == messageTooLarge:
		return limits.MessageFull.Errorf("the message is over the max_msg_size of the stream of %q", q.Name)
	default:
		return away(cause)
	}
}

// refusedSubscription returns the refusal for a SUBSCRIBE that core NATS has
// complained of, and nil after any other error.
func refusedSubscription(err error) *limits.Error {
	switch {
	case errors.Is(err, nats.ErrMaxSubscriptionsExceeded):
		return limits.SubscriptionsFull.Errorf("the destination is shared, and this node has reached max_subscriptions in NATS")
	case errors.Is(err, nats.ErrPermissionViolation):
		return limits.Blocked.Errorf("the destination is shared, and NATS does not let this node read it: %q", err)
	}
	return nil
}

// refusedConsumer returns the refusal for a SUBSCRIBE to a queue. It is nil if
// JetStream is only away for now, since consumers wait for it.
func refusedConsumer(q uplink.Queue, err error) *limits.Error {
	var refused *jetstream.APIError
	switch {
	case !errors.As(err, &refused):
		return refusedSubscription(err)
	case refused.ErrorCode == consumersLimit:
		return limits.DestinationFull.Errorf("JetStream allows no more consumers of %q, and each filter value needs one; raise max_consumers or default_max_consumers in NATS", q.Name)
	case refused.Code == http.StatusServiceUnavailable, refused.Code == http.StatusTooManyRequests, refused.Code == http.StatusNotFound, refused.ErrorCode == noPeers:
		return nil
	}
	if refusal := explain(q, err); refusal.Word != limits.General {
		return refusal
	}
	return limits.General.Errorf("JetStream refuses a consumer of %q: %q", q.Name, refused.Description)
}
