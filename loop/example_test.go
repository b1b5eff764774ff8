package loop_test

import (
	"bufio"
	"fmt"
	"log"
	"net"
	"strings"

	"xtomp/conf"
	"xtomp/loop"
)

// A test can have a broker of its own, on a free port. Any STOMP client works
// with it; this one writes the frames itself.
func Example() {
	broker, err := loop.Start(conf.Embedded())
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Stop()

	conn, err := net.Dial("tcp", broker.Addr())
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "CONNECT\n\n\x00",
		"SUBSCRIBE\nid:0\ndestination:/topic/news\n\n\x00",
		"SEND\ndestination:/topic/news\n\nhello\x00")

	frames := bufio.NewReader(conn)
	_, _ = frames.ReadString(0) // CONNECTED
	message, _ := frames.ReadString(0)
	fmt.Println(strings.TrimSuffix(message, "\x00"))
	// Output:
	// MESSAGE
	// subscription:0
	// message-id:0
	// destination:/topic/news
	// content-length:5
	//
	// hello
}
