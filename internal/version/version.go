// Package version holds the release that this binary was built as.
package version

// String is the release, without a leading "v". A build sets it with the linker's -X flag.
var String = "0.1.0"
