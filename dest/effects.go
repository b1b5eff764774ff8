package dest

// Effects is what a [Table] wants done. The caller carries it out and empties
// the slices, in time for subscribers to see things in the table's order:
// Broadcasts before the next [Table.Join], the rest when it suits.
type Effects struct {
	// Broadcasts are topic messages, each for all of an audience.
	Broadcasts []Broadcast
	// Served are the consumers that have messages to [Consumer.Take].
	Served []*Consumer
	// DeadLetters are to be numbered and published by their destinations' owners.
	DeadLetters []DeadLetter
	// Due are topics' scheduled messages whose time has come. They are to be
	// numbered and published too. No schedule goes on until they have been taken.
	Due []Posting
	// Released are the messages that have left queues under [Rule.Borrowed].
	Released []Release
	// Audited are messages that were accepted under [Rule.Audit]. They are the
	// slices that were published, not copies.
	Audited [][]Message
}

// A Broadcast is a run of one topic's messages for one audience. Messages is
// part of the slice that was published, not a copy.
type Broadcast struct {
	Audience *Audience
	Messages []Message
}

// A DeadLetter is a message that a destination gave up on, readdressed.
type DeadLetter struct {
	Destination string
	Message     Message
	// From is the id of the message that it was made of.
	From uint64
}

// A Posting is a message that has yet to be numbered, and where it goes.
type Posting struct {
	Destination string
	Message     Message
}

// Counts are a table's totals since it was made.
type Counts struct {
	// Accepted messages, and the Repeats that a dedup-id kept out.
	Accepted, Repeats uint64
	// Expired messages, whether or not they became dead letters.
	Expired uint64
	// Discarded messages: given up on, with no dead letter to show for it.
	Discarded uint64
	// Topics and Queues exist now, with Depth messages waiting or unacknowledged.
	Topics, Queues, Depth int
	// Scheduled messages wait for their time, and are no part of Depth.
	Scheduled int
	// HistoryBytes is what [Table.ShedHistory] could free if it went on to the end.
	HistoryBytes int
}
