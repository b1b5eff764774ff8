package logging

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/rs/zerolog"
	"golang.org/x/term"
)

// An output is an open target.
type output interface {
	zerolog.LevelWriter
	io.Closer
}

// CheckTarget reports whether [Open] would understand target. It opens nothing.
func CheckTarget(target string) error {
	if options, ok := strings.CutPrefix(target, "syslog:"); ok {
		_, err := parseSyslog(options)
		return err
	}
	if target == "" {
		return errors.New("needs a target")
	}
	return nil
}

func open(target string) (output, error) {
	if options, ok := strings.CutPrefix(target, "syslog:"); ok {
		return openSyslog(options)
	}
	// Under systemd stderr is a socket, which cannot be opened by its path.
	if target == "stderr" || target == "/dev/stderr" {
		return stream(os.Stderr), nil
	}
	if target == "stdout" || target == "/dev/stdout" {
		return stream(os.Stdout), nil
	}
	if target == "off" {
		target = os.DevNull
	}
	f, err := os.OpenFile(target, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return nil, err
	}
	return zerolog.LevelWriterAdapter{Writer: f}, nil
}

// stream writes to a standard stream, which it never closes: text for a
// terminal, and JSON for anything else.
func stream(f *os.File) output {
	var w io.Writer = f
	if term.IsTerminal(int(f.Fd())) {
		w = console(f)
	}
	return zerolog.LevelWriterAdapter{Writer: struct{ io.Writer }{w}}
}

func console(w io.Writer) io.Writer {
	return zerolog.ConsoleWriter{Out: w, TimeFormat: "15:04:05.000", FormatMessage: plain}
}

// plain keeps a message from steering the terminal. zerolog does so only for fields.
func plain(message any) string {
	if message == nil {
		return ""
	}
	text := fmt.Sprint(message)
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}
