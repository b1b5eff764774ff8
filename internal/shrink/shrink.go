// Package shrink frees the room that a Go map keeps for entries long deleted.
package shrink

import "maps"

// A Peak remembers how large one map has been. The zero value is ready.
type Peak int

// Delete removes a key from a map, and returns the map to use from now on: a
// smaller copy, once three quarters of its entries have gone. Copying a
// large map would hold a loop too long, so that waits until little is left.
func Delete[K comparable, V any](m map[K]V, key K, peak *Peak) map[K]V {
	const tooSmallToMatter, tooLargeToCopy = 8, 16384
	*peak = max(*peak, Peak(len(m)))
	if delete(m, key); *peak <= tooSmallToMatter || Peak(len(m)) > min(*peak/4, tooLargeToCopy) {
		return m
	}
	*peak = Peak(len(m))
	smaller := make(map[K]V, len(m)) // maps.Clone would keep the room
	maps.Copy(smaller, m)
	return smaller
}
