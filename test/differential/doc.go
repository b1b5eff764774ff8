// Package differential plays seeded random scripts to xtomp in a dialect and to
// the real broker, and compares what their clients see. Start a broker of your
// own that holds nothing of value, since the scripts leave queues behind.
//
//	make differential ARGS='-dialect activemq -broker HOST:PORT'
//	make differential ARGS='-dialect rabbitmq -broker HOST:PORT -login guest -passcode guest -vhost /'
//
// ActiveMQ needs schedulerSupport, and prioritizedMessages on its queues. A
// failure prints its script, and -seed N -scripts 1 plays it again. Scripts
// play side by side, as many as -parallel says. On a busy machine, raise -quiet.
//
// The scripts mostly keep clear of the differences that docs/compatibility.md lists,
// and of what neither broker promises, such as which consumer's turn it is.
package differential
