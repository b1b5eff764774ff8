package dest_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"xtomp/dest"
	"xtomp/limits"
)

func archive(stopped time.Duration) dest.Archive {
	return dest.Archive{
		Stopped:      stopped,
		EncodeViewer: func(viewer any) []byte { return []byte("=" + viewer.(string)) },
		DecodeViewer: func(b []byte) (any, error) { return string(b[1:]), nil },
	}
}

func (s *stage) save() (records [][]byte) {
	err := s.table.Save(archive(0), func(record []byte) error {
		records = append(records, bytes.Clone(record))
		return nil
	})
	if err != nil {
		s.t.Fatal(err)
	}
	return records
}

// restart gives a new stage what this one saves.
func (s *stage) restart(next *stage, stopped time.Duration) error {
	next.ids = s.ids
	next.nextID.Store(s.nextID.Load())
	for _, record := range s.save() {
		if err := next.table.Restore(archive(stopped), record); err != nil {
			return err
		}
	}
	return nil
}

func TestWhatOutlastsARestart(t *testing.T) {
	for name, c := range map[string]struct {
		rule          dest.Rule
		before, after string
	}{
		"a queue": {dest.Rule{Queue: true, FilterHeader: "k", DedupWindow: time.Hour}, `
			consume X filter=1 ack=each prefetch=2 stalled=yes
			send a k=1 dedup-id=1 -> X:a
			write X
			send b c k=1          -> X:b
			send short k=1 life=1m
			send long k=2 life=2m`, `
			age -> 1m0s
			send again k=1 dedup-id=1
			consume X filter=1 -> X:a#2 X:b X:c
			wait 59s
			depth -> 1
			wait 1s
			depth -> 0`},
		"priorities and groups": {dest.Rule{Queue: true, Priority: true}, `
			send a b JMSXGroupID=g
			send c priority=9`, `
			consume X ack=each prefetch=2 -> X:c X:a
			consume Y`},
		"messages that fall due during the stop": {queue, `
			send late delay=20s
			send early delay=10s`, `
			wait 1ms
			consume X -> X:early X:late`},
		"history": {dest.Rule{History: 2}, `
			send a b c e`, `
			join X since=b -> X:c X:e
			join Y since=a -> gap Y:c Y:e`},
		"what a topic has missed": {topic, `
			send a b`, `
			join X since=a -> gap
			join Y since=b`},
		"a held topic": {dest.Rule{Hold: 2}, `
			send a
			join X -> X:a
			leave X
			send b`, `
			join X -> X:a X:b
			join Y -> Y:b`},
		"latest values": {dest.Rule{LastValueHeader: "k"}, `
			send a k=1
			send b k=2`, `
			show retained
			send c k=1
			watch X # -> X:b,retained=true X:c,retained=true`},
		"schedules": {queue, `
			send a delay=90s period=1s repeat=1
			send b delay=1s`, `
			consume X -> X:b
			wait 29s
			wait 1s   -> X:a
			wait 1h   -> X:a`},
		"subscriptions": {dest.Rule{MaxMessages: 2}, `
			declare to=sub feed=# where=n=1 user=ann viewer=ann
			consume X to=passing feed=other auto=yes
			send a b c n=1`, `
			show dropped
			exists to=passing -> false
			send e n=2
			consume X to=sub user=bob -> blocked
			consume X to=sub user=ann -> X:b,dropped=1 X:c
			send f n=1                -> X:f`},
	} {
		t.Run(name, func(t *testing.T) {
			s, next := newStage(t, c.rule).play(c.before), newStage(t, c.rule)
			if err := s.restart(next, time.Minute); err != nil {
				t.Fatal(err)
			}
			next.table.Advance(next.now)
			next.carryOut()
			next.play(c.after).end()
		})
	}
}

func TestRestoringSaysWhatHasNoPlaceOrRoom(t *testing.T) {
	for want, rules := range map[string][2]dest.Rule{
		"no longer a queue":      {queue, topic},
		"no longer a held topic": {{Hold: 1}, queue},
		"history":                {{History: 1}, topic},
		"latest values":          {{LastValue: true}, topic},
		"shared":                 {queue, {Queue: true, Borrowed: true}},
		"filter_header":          {queue, {Queue: true, FilterHeader: "k"}},
		"max_messages":           {queue, {Queue: true, MaxMessages: 1}},
		"max_bytes":              {queue, {Queue: true, MaxBytes: 1}},
	} {
		err := newStage(t, rules[0]).play("send a b").restart(newStage(t, rules[1]), 0)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), `"d"`) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

func TestAStopUsesUpNoDeliveries(t *testing.T) {
	s := newStage(t, dest.Rule{Queue: true, MaxDeliveries: 1}).play(`
		consume X ack=each
		send a -> X:a
		consume Y`)
	s.table.Stop()
	s.play(`
		cancel X
		peek -> waiting:a`).end()
}

func TestSaveStopsAtTheFirstError(t *testing.T) {
	full, writes := errors.New("the disk is full"), 0
	err := newStage(t, queue).play("send a b").table.Save(dest.Archive{}, func([]byte) error { writes++; return full })
	if !errors.Is(err, full) || writes != 1 {
		t.Errorf("got %v after %d writes", err, writes)
	}
}

func TestAFedQueuesRecordsGoWhereItsTopicIs(t *testing.T) {
	records := newBroker(t, topic).play("declare to=sub feed=d\n send a").save()
	for i, record := range records {
		want := "d"
		if i == len(records)-1 {
			want = ""
		}
		if name, queue := dest.RecordHome(record); name != want || queue {
			t.Errorf("record %d belongs at %q, and queue is %v", i, name, queue)
		}
	}
}

// FuzzRestore restores one more record after good ones. Whatever it was, the
// table must go on working, and give all its memory back.
func FuzzRestore(f *testing.F) {
	start := func(t testing.TB) *stage {
		s := newBroker(t, dest.Rule{History: 2, LastValue: true, DedupWindow: time.Minute})
		s.rules.Add("held", &dest.Rule{Hold: 2, Template: true, FilterHeader: "k"})
		return s
	}
	good := start(f).play(`
		declare to=sub feed=* where=n=1 viewer=ann priorities=3
		send a n=1 dedup-id=1 life=1h
		send b to=held k=1
		send c to=q delay=1s repeat=1`).save()
	for _, record := range good {
		f.Add(record)
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		s := start(t)
		s.nextID.Store(1 << 63)
		for _, r := range append(good[:len(good):len(good)], record) {
			_ = s.table.Restore(archive(time.Second), r)
		}
		if s.table.Advance(s.now); int64(s.table.Charged()) != s.table.Memory.Used() || s.table.Memory.UsedFor(limits.Stored) < 0 {
			t.Fatalf("%d bytes are on accounts, and %d on the budget", s.table.Charged(), s.table.Memory.Used())
		}
		s.table.Effects = dest.Effects{}
		for _, line := range []string{"consume X to=sub", "consume Y to=q", "join Z last=9", "join H to=held filter=1"} {
			words := strings.Fields(line)
			s.do(words[0], parseArguments(words[1:]))
		}
		s.carryOut()
		s.save()
	})
}

func TestATableThatWasNotSavedReportsAGap(t *testing.T) {
	s := newStage(t, topic).play(`join X`)
	s.table.Forget(9)
	s.play(`
		join Y since=a          -> gap
		join Z since=a to=other -> gap`).end()
}

func TestATableThatIsFullOfFeedsRestoresThemAll(t *testing.T) {
	for _, feed := range []string{"feed=d", "feed=d where=n=1", "feed=# viewer=u%[1]d"} {
		s, next := newBroker(t, topic), newBroker(t, topic)
		s.table.Memory.SetLimit(64 << 10)
		next.table.Memory.SetLimit(64 << 10)
		for i := 0; len(s.said) == 0; i++ {
			s.event(fmt.Sprintf("declare to=sub%[1]d "+feed, i))
		}
		if err := s.restart(next, 0); err != nil || s.table.Memory.Exceeded() {
			t.Errorf("%s: %d bytes were in use at %q, and restoring them gave %v", feed, s.table.Memory.Used(), s.said, err)
		}
	}
}
