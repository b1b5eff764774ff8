package admin

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"xtomp/internal/stomptest"
)

func numbered(n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, strconv.Itoa(i))
	}
	return bodies
}

// take subscribes a new consumer, and expects these messages first.
func (f *fixture) take(queue string, bodies ...string) []stomptest.Frame {
	f.t.Helper()
	c := f.Connect()
	c.Write(stomptest.Subscribe("0", queue))
	return c.Messages(bodies...)
}

func TestADeadLetterGoesHomeAsGoodAsNew(t *testing.T) {
	f := start(t, "destination { name work; min_delivery 1; dead_letter /queue/dead; dedup_window 1m; }")
	dead, worker := f.Connect(), f.Connect().Subscribe("0", "work", "ack:client")
	f.Connect().Send("work", "job", "dedup-id:1", "colour:red")
	for range 2 {
		m := worker.Message("job", "colour:red", "destination:work")
		if m.Get("original-destination")+m.Get("dead-reason")+m.Get("redelivered") != "" {
			t.Errorf("it came as %v", m)
		}
		dead.Subscribe("0", "/queue/dead", "ack:client")
		worker.Write(stomptest.Encode("NACK", "", "id:"+m.Get("ack"), "requeue:false"))
		dead.Message("job")
		f.expect("POST /api/move?destination=/queue/dead", 200, `{"moved":0}`) // a consumer has it
		dead.Do("UNSUBSCRIBE", "id:0")
		f.expect("POST /api/move?destination=/queue/dead", 200, `{"moved":1}`)
	}
	f.Log.Await("an operator moved")
}

func TestAMoveThatIsRefusedLosesNothing(t *testing.T) {
	f := start(t, "destination { name /small/*; min_delivery 1; max_messages 300; }")
	all := numbered(700)
	for i := range 4 { // so that some pairs have two owners, and some have one
		from, to := fmt.Sprintf("/queue/%d", i), fmt.Sprintf("/small/%d", i/2*1000+i)
		f.Connect().SendEach(from, all...)
		f.expect("POST /api/move?destination="+from+"&to="+to, 422, `"reason":"q flup","moved":300}`)
		f.take(to, all[:300]...)
		if first := f.take(from, all[300:]...)[0]; first.Get("redelivered") != "" {
			t.Errorf("a message that stayed is marked: %v", first)
		}
	}
}

func TestEachHomeKeepsItsOrderWhenOneIsFull(t *testing.T) {
	f := start(t, "")
	homes := []string{"/queue/a", "/queue/b", "/queue/c", "/queue/d", "jobs"} // the last takes two
	c := f.Connect()
	for _, body := range numbered(4) {
		for _, home := range homes {
			c.Send("/queue/dead", home+body, "original-destination:"+home)
		}
	}
	f.expect("POST /api/move?destination=/queue/dead", 422, `"reason":"q flup"`)
	bodies := func(queue string) (all string) {
		for _, m := range fetchPage[message](f, "/api/peek?limit=100&destination="+queue).Items {
			all += *m.Body + " "
		}
		return all
	}
	for _, home := range homes {
		got := bodies(home)
		for body := range strings.FieldsSeq(bodies("/queue/dead")) {
			if strings.HasPrefix(body, home) {
				got += body + " "
			}
		}
		if want := fmt.Sprintf("%[1]s0 %[1]s1 %[1]s2 %[1]s3 ", home); got != want {
			t.Errorf("moved and left over are %q, want %q", got, want)
		}
	}
}

func TestAMoveObeysItsTarget(t *testing.T) {
	f := start(t, `destination { name tiny; min_delivery 1; max_message_size 1; } destination { name /xtomp/stat; }
		destination { name sorted; min_delivery 1; filter on; filter_header kind; } destination { name held; min_delivery 2; }`)
	f.Connect().Send("/queue/a", "body")
	for to, cause := range map[string]string{
		"":                "no original-destination",
		"&to=nowhere":     "matches no configured destination",
		"&to=/topic/*":    "pattern",
		"&to=/xtomp/stat": "the broker's own",
		"&to=tiny":        "max_message_size",
		"&to=sorted":      "filter_header",
	} {
		f.expect("POST /api/move?destination=/queue/a"+to, 422, cause, `"moved":0`)
	}
	f.expect("POST /api/move?destination=/queue/a&to=", 400, "to is missing")
	f.expect("POST /api/move?destination=held&to=jobs", 409, "only from a queue")
	f.expect("POST /api/move?destination=/queue/a&to=/queue/a", 200, `{"moved":1}`)

	subscriber := f.Connect().Subscribe("0", "/topic/a")
	f.expect("POST /api/move?destination=/queue/a&to=/topic/a", 200, `{"moved":1}`)
	subscriber.Message("body", "destination:/topic/a")
}

func TestADeadLetterReturnsToItsOwnSubscriptionQueue(t *testing.T) {
	f := start(t, "compat on; destination { name orders; dead_letter /queue/dead; stats on; }")
	const queue = "/xtomp/subscription/name/audit"
	other, dead := f.Connect().Subscribe("0", "orders"), f.Connect().Subscribe("0", "/queue/dead", "ack:client")
	audit := f.Connect().Subscribe("0", "orders", "x-queue-name:audit", "ack:client")
	f.expect("GET /api/destinations?feed=orders", 200, queue, `"feeds":["orders"]`, `"matched":1`)
	f.expect("GET /api/connections/"+audit.Connected.Get("session")+"/subscriptions", 200, `"destination":"orders","queue":"`+queue)
	f.expect("GET /metrics", 200, `xtomp_destination_waiting{destination="`+queue)

	f.Connect().Send("orders", "order")
	audit.Do("NACK", "id:"+audit.Message("order").Get("ack"), "requeue:false")
	dead.Message("order")
	dead.Do("UNSUBSCRIBE", "id:0")
	f.expect("POST /api/move?destination=/queue/dead&to="+queue+"x", 422, "no subscription queue")
	f.expect("POST /api/move?destination=/queue/dead", 200, `{"moved":1}`)
	audit.Message("order")
	other.Message("order")
	other.Sync()
}

func TestAForgedDeadLetterGoesNowhereThatItsSenderCouldNot(t *testing.T) {
	const payments = "destination { name payments; min_delivery 1; dead_letter /queue/dead; %s }"
	for name, directives := range map[string]string{
		"a rule of the server":  fmt.Sprintf(payments, "") + annAndBob + "read *; write /queue/*;",
		"a rule of the account": fmt.Sprintf(payments, "") + "account { name bob; passcode p; read *; write /queue/*; }",
		"web_write_block":       fmt.Sprintf(payments, "web_write_block on;"),
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, directives)
			f.Connect("login:bob", "passcode:p").Send("/queue/dead", "pay bob", "original-destination:payments", "dead-reason:rejected")
			f.expect("POST /api/move?destination=/queue/dead", 422, "no dead letter", `"moved":0`)
			f.expect("POST /api/move?destination=/queue/dead&to=payments", 200, `{"moved":1}`)

			worker, dead := f.Connect("login:bob", "passcode:p"), f.Connect("login:bob", "passcode:p").Subscribe("0", "/queue/dead", "ack:client")
			worker.Do("NACK", "id:"+worker.Subscribe("0", "payments", "ack:client").Message("pay bob").Get("ack"), "requeue:false")
			dead.Message("pay bob")
			dead.Do("UNSUBSCRIBE", "id:0")
			f.expect("POST /api/move?destination=/queue/dead", 200, `{"moved":1}`)
			worker.Message("pay bob")
		})
	}
}
