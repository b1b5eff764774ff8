// Xtomp is an in-memory STOMP 1.2 broker. Run "xtomp --help" for its commands.
package main

import (
	"os"

	"xtomp/internal/cli"
)

func main() {
	os.Exit(cli.Run(os.Args[1:]))
}
