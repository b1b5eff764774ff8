package mail

import (
	"xtomp/limits"
	"xtomp/loop/internal/route"
)

// A Delete is [dest.Table.DeleteQueue].
type Delete struct{ Name, User string }

// A Depart ends the queues that were exclusive to a session.
type Depart struct{ Session uint64 }

// A Recheck asks whether a consumer may still read all that feeds its queue. If
// not, its loop is told [Revoked].
type Recheck struct {
	*Consumer
	Viewer route.Viewer
}

// A Revoked says why a subscription may not go on.
type Revoked struct {
	Subscription Handle
	Err          *limits.Error
}

func (Delete) request()  {}
func (Depart) request()  {}
func (Recheck) request() {}
func (Revoked) message() {}
