package looptest_test

import (
	"fmt"
	"time"

	"xtomp/conf"
	"xtomp/loop/looptest"
)

// In each example t is the test's *testing.T, and connect stands for the client under test.

func Example() {
	defer t.end()
	broker := looptest.Start(t)
	client := connect(broker.Addr)

	client.Subscribe("0", "/queue/jobs", "ack:client")
	broker.Await("SUBSCRIBE", "/queue/jobs", 1)
	broker.Publish("/queue/jobs", "resize cat.png", "priority:7")

	job := client.Next("MESSAGE")
	client.Send("/topic/done", job.Body)
	client.Do("ACK", "id:"+job.Get("ack"))

	fmt.Println(broker.Await("SEND", "/topic/done", 1)[0].Body)
	fmt.Println(len(broker.Await("ACK", "/queue/jobs", 1)), "acknowledged")
	// Output:
	// resize cat.png
	// 1 acknowledged
}

func ExampleBroker_AddFault() {
	defer t.end()
	broker := looptest.Start(t)
	broker.AddFault(conf.Fault{On: "deliver", Do: "duplicate", Times: 1})
	broker.Publish("/queue/jobs", "first")
	broker.Publish("/queue/jobs", "second")

	client := connect(broker.Addr).Subscribe("0", "/queue/jobs")
	for range 3 {
		fmt.Println(client.Next("MESSAGE").Body)
	}
	// Output:
	// first
	// first
	// second
}

func ExampleBroker_Advance() {
	defer t.end()
	broker := looptest.Start(t)
	broker.Publish("/queue/offers", "today only", "expiration:86400000")
	broker.Publish("/queue/offers", "for ever")

	broker.Advance(25 * time.Hour)
	fmt.Println(broker.Queued("/queue/offers"))
	// Output: [for ever]
}

func ExampleBroker_DropConnections() {
	defer t.end()
	broker := looptest.Start(t)
	broker.Publish("/queue/jobs", "unfinished")
	connect(broker.Addr).Subscribe("0", "/queue/jobs", "ack:client").Next("MESSAGE")

	broker.DropConnections()
	fmt.Println(broker.Queued("/queue/jobs"))
	// Output: [unfinished]
}

func ExampleBroker_Restart() {
	defer t.end()
	broker := looptest.Start(t)
	client := connect(broker.Addr)

	broker.Restart()
	fmt.Println(client.Next("ERROR").Get("message"))

	connect(broker.Addr)
	fmt.Println(len(broker.Frames("CONNECT", "")), "connections")
	// Output:
	// shutdown
	// 2 connections
}
