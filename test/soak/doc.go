// Package soak runs the real binary under max_memory 256m with 10,000
// connections, healthy clients and faulty ones together, all on loopback.
//
//	make soak
//	make soak ARGS='-run Soak -duration 1m -keep /tmp/soak'
//	make soak ARGS='-run Restart'
//
// # What a healthy client is owed
//
// A client is healthy if it reads what it is sent and finishes its frames. The
// healthy publishers here never run more than 256 KiB ahead of their slowest
// healthy reader, which a loopback socket can hold, so a busy machine cannot turn
// that reader into a slow consumer.
//
//   - A topic's subscriber gets every message, once, intact and in order.
//   - A queue message that had its receipt reaches exactly one healthy consumer,
//     even if a faulty one held it first. One that was refused reaches nobody.
//   - Every request gets its own reply.
//   - No healthy client is cut or refused, with one exception: a SEND to a queue
//     may get "q flup" while stored data fills its share of max_memory. The
//     publisher can then connect again at once.
//   - No healthy traffic stands still for longer than -patience. The run
//     reports the worst wait of clients that share no destination with anybody.
//
// # What the broker owes its operator
//
// Resident memory stays under twice max_memory, and the log shows no fault.
// Once the clients have gone, descriptors, goroutines, destinations, the memory
// budget and the heap return to where they began. SIGTERM then exits 0.
//
// A run also fails if some kind of abuse never reached the limit that it is
// there to reach, which can happen in a short run or on a busy machine.
//
// # Restarts
//
// A second test stops and starts a broker with a state file, under 5,000
// subscribers and busy queues. Nothing that had a receipt may be lost, and no
// subscriber may see a gap or a repeat.
package soak
