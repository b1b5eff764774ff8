// Package simulation runs the real dispatchers, sessions and destinations on
// made-up loops, sockets and time, and checks what clients get against a model.
// It has only tests.
//
// One seed decides everything: the configuration, what each client does, which
// loop turns next, and how reads and writes are split. A loop turns only when
// it was woken, its alarm rang or a socket became writable, so a missed
// wake-up is a deadlock. The same seed gives the same run.
//
//	go test ./loop/internal/simulation                         a quick run
//	go test ./loop/internal/simulation -timeout 0 -for 10m     fresh seeds for so long
//	go test ./loop/internal/simulation -run Simulation -seed 7 one seed, with its story
package simulation
