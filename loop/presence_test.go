package loop_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"xtomp/internal/stomptest"
)

const rooms = `destination { name /topic/*; presence on; } destination { name /plain/*; }
	account { name ann; passcode p; } account { name 'b"ob'; passcode p; }
	account { name eve; passcode p; read /topic/*; write *; }`

func presenceOf(user string, c *stomptest.Client) string {
	return fmt.Sprintf(`{"user":%q,"session":%q}`, user, c.Connected.Get("session"))
}

func TestPresenceListsMembersAndThenChanges(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, rooms)
	ann := b.Connect("login:ann", "passcode:p").Subscribe("0", "/topic/room").Subscribe("1", "/topic/room")
	b.Connect("login:eve", "passcode:p").Subscribe("0", "/topic/*") // a wildcard names no topic
	watcher := b.Connect("login:ann", "passcode:p").Subscribe("0", "/xtomp/presence/topic/room")
	watcher.Message(`{"count":1,"joined":[`+presenceOf("ann", ann)+`],"left":[]}`, "content-type:application/json")

	ann.Do("UNSUBSCRIBE", "id:0") // she still has the other
	bob := b.Connect(`login:b"ob`, "passcode:p").Subscribe("0", "/topic/room")
	watcher.Message(`{"count":2,"joined":[` + presenceOf(`b"ob`, bob) + `],"left":[]}`)
	ann.Reset()
	watcher.Message(`{"count":1,"joined":[],"left":[` + presenceOf("ann", ann) + `]}`)
}

func TestPresenceRefusals(t *testing.T) {
	t.Parallel()
	b := stomptest.Start(t, rooms)
	for _, test := range []struct{ user, frame, word string }{
		{"ann", stomptest.Send("/xtomp/presence/topic/room", "x"), "blocked"},
		{"eve", stomptest.Subscribe("0", "/xtomp/presence/topic/room"), "blocked"},
		{"ann", stomptest.Subscribe("0", "/xtomp/presence/plain/room"), "destination unknown"},
		{"ann", stomptest.Subscribe("0", "/xtomp/presence/topic/*"), "destination unknown"},
		{"ann", stomptest.Subscribe("0", "/xtomp/presence/topic/room", "last:1"), "syntax"},
		{"ann", stomptest.Subscribe("0", "/xtomp/presence/topic/room", "selector:a = 1"), "syntax"},
	} {
		c := b.Connect("login:"+test.user, "passcode:p")
		c.Write(test.frame)
		c.Refused(test.word)
	}
}

func TestEveryWatcherOfACrowdLearnsOfEveryMemberOnce(t *testing.T) {
	t.Parallel()
	const crowd = 60
	b := stomptest.Start(t, "destination { name /topic/*; presence on; }")
	var clients []*stomptest.Client
	var sessions []string
	for range crowd {
		c := b.Connect()
		clients, sessions = append(clients, c), append(sessions, c.Connected.Get("session"))
	}
	for _, c := range clients {
		c.Write(stomptest.Subscribe("0", "/topic/room"), stomptest.Subscribe("1", "/xtomp/presence/topic/room"))
	}
	slices.Sort(sessions)
	for _, c := range clients {
		known := map[string]bool{}
		for len(known) < crowd {
			var event struct {
				Count  int
				Joined []struct{ Session string }
			}
			stomptest.Must(t, json.Unmarshal([]byte(c.Next("MESSAGE").Body), &event))
			want := len(known) + len(event.Joined)
			for _, m := range event.Joined {
				known[m.Session] = true
			}
			if len(known) != want || event.Count != want {
				t.Fatalf("%d members are known after %+v", len(known), event)
			}
		}
		if got := slices.Sorted(maps.Keys(known)); !slices.Equal(got, sessions) {
			t.Fatalf("got %v, want %v", got, sessions)
		}
	}
}
