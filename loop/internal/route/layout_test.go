package route

import "testing"

func TestNoSessionIsAtHomeOnTheSharedLoop(t *testing.T) {
	l := Layout{Local: 3, Clustered: true}
	for session := range uint64(20) {
		if home := l.Home(session); home >= l.Local {
			t.Errorf("session %d is at home on loop %d", session, home)
		}
	}
	for loop := range l.Local {
		if home := l.Home(l.Session(7, loop)); home != loop {
			t.Errorf("a session of loop %d is at home on loop %d", loop, home)
		}
	}
}
