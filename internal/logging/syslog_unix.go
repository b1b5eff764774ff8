//go:build unix

package logging

import (
	"log/syslog"
	"slices"

	"github.com/rs/zerolog"
)

func openSyslog(options string) (output, error) {
	t, err := parseSyslog(options)
	if err != nil {
		return nil, err
	}
	facility := syslog.Priority(slices.Index(facilities, t.facility) << 3)
	w, err := syslog.Dial(t.network, t.address, facility|syslog.LOG_WARNING, t.tag)
	if err != nil {
		return nil, err
	}
	return syslogOutput{w}, nil
}

type syslogOutput struct{ *syslog.Writer }

func (o syslogOutput) WriteLevel(level zerolog.Level, line []byte) (int, error) {
	if level == zerolog.NoLevel { // from Notify
		level = zerolog.WarnLevel
	}
	return zerolog.SyslogLevelWriter(o.Writer).WriteLevel(level, line)
}
