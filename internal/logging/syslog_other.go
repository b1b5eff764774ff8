//go:build !unix

package logging

import "errors"

func openSyslog(string) (output, error) {
	return nil, errors.New("this system has no syslog; name a file, or stderr")
}
