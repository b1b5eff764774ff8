package dest

import "testing"

func TestLedgerKeepsCollidingIDsApart(t *testing.T) {
	var l ledger
	if l.find(7) != nil {
		t.Fatal("an empty ledger has a message")
	}
	var all []*queued
	for i := range uint64(3) {
		all = append(all, &queued{value: entry{Message: Message{ID: 7 + i*ledgerSlots}}})
		l.add(all[i])
	}
	for i, gone := range all {
		l.remove(gone)
		for j, n := range all {
			if found := l.find(n.value.ID); (found == n) != (j > i) || found != nil && found != n {
				t.Errorf("after removing %d messages, id %d gives %v", i+1, n.value.ID, found)
			}
		}
	}
}
