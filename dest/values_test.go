package dest_test

import (
	"testing"
	"time"

	"xtomp/dest"
)

func TestANewSubscriberGetsTheLatestValue(t *testing.T) {
	play(t, dest.Rule{LastValue: true}, `
		show retained
		send a b
		join X -> X:b,retained=true
		send c -> X:c
		send - -> X:
		join Y
		leave X
		leave Y
		exists -> false`)
}

func TestEachValueOfTheHeaderHasItsLatest(t *testing.T) {
	play(t, dest.Rule{LastValueHeader: "k", MaxMessages: 3}, `
		send a k=1
		send b k=2
		send c k=1
		send e
		join X           -> X:b X:c X:e
		join Y where=k=1 -> Y:c
		join Z since=c   -> gap Z:e
		send f k=3       -> X+Z:f
		join W           -> W:c W:e W:f`)
}

func TestAPatternGetsTheLatestValuesThatItMayRead(t *testing.T) {
	s := newStage(t, dest.Rule{LastValue: true})
	s.table.MayRead = func(_ any, name string) bool { return name != "price.secret" }
	s.play(`
		send a to=price.a
		send s to=price.secret
		send o to=other.a
		send d to=price.a.deep
		send b to=price.b
		watch X price.* -> X:a X:b
		watch Y *.a     -> Y:a Y:o`).end()
}

func TestAFilterHasLatestValuesOfItsOwn(t *testing.T) {
	play(t, dest.Rule{LastValue: true, FilterHeader: "k"}, `
		send a k=1
		send b k=2
		join X filter=1 -> X:a
		watch W #`)
}

func TestLatestValuesExpire(t *testing.T) {
	play(t, dest.Rule{LastValueHeader: "k", Expiry: time.Minute}, `
		send a k=1 life=1s
		send b k=2
		wait 1s
		join X -> X:b
		leave X
		wait 1m
		exists -> false`)
}

func TestOneWhoResumesFromHistoryGetsNoValueTwice(t *testing.T) {
	play(t, dest.Rule{LastValue: true, History: 5}, `
		send a b c
		join X since=a -> X:b X:c`)
}

func TestAReloadDropsValuesThatAreNoLongerKept(t *testing.T) {
	s := newStage(t, dest.Rule{LastValue: true}).play(`send a`)
	s.reload(topic)
	s.play(`exists -> false`).end()
}
