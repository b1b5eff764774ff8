package work

import "time"

// Longest keeps the longest turn of this minute and of the one before. A
// scraper that comes once a minute sees every stall, and an old one is forgotten.
type Longest struct {
	minute         time.Duration
	this, previous time.Duration
}

// Note takes the times of one turn.
func (l *Longest) Note(began, ended time.Duration) {
	switch minute := ended / time.Minute; minute {
	case l.minute:
	case l.minute + 1:
		*l = Longest{minute: minute, previous: l.this}
	default:
		*l = Longest{minute: minute}
	}
	l.this = max(l.this, ended-began)
}

// Recent returns the longest turn that is still kept.
func (l *Longest) Recent(now time.Duration) time.Duration {
	l.Note(now, now)
	return max(l.this, l.previous)
}
