package dest_test

import (
	"testing"
	"time"

	"xtomp/dest"
)

func TestAScheduledMessageWaitsWhileOthersPass(t *testing.T) {
	for verb, rule := range map[string]dest.Rule{"consume": queue, "join": topic} {
		play(t, rule, `
			show xtomp-schedule
			send a b c e delay=1s
			`+verb+` X
			send now -> X:now
			wait 999ms
			wait 1ms -> X:a X:b X:c X:e`)
	}
}

func TestARepeatIsANewMessage(t *testing.T) {
	for verb, rule := range map[string]dest.Rule{"consume": queue, "join": topic} {
		rule.DedupWindow = time.Hour
		play(t, rule, verb+` X
			send a a delay=1s period=1m repeat=2 dedup-id=1 life=1s
			wait 1s -> X:a
			wait 1m -> X:a
			wait 1h -> X:a`)
	}
}

func TestScheduledMessagesTakeRoom(t *testing.T) {
	play(t, dest.Rule{Queue: true, MaxMessages: 2}, `
		reserve a delay=1s period=1s repeat=5
		commit a delay=1s period=1s repeat=5
		send b c delay=1h -> c:q flup
		wait 3s
		peek              -> waiting:a
		purge             -> 3
		exists            -> false`)
	play(t, dest.Rule{Hold: 1}, `
		send a delay=1s    -> a:syntax
		reserve a delay=1s -> syntax`)
}

func TestAScheduleMayBeLongerThanTimeCanCount(t *testing.T) {
	play(t, queue, `
		consume X
		send a delay=2562047h47m16s
		wait 1h`)
}
