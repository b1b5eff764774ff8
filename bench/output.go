package bench

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"xtomp/bench/internal/report"
)

// Output says where results go. Whatever is left unset is not written.
type Output struct {
	// Stdout takes the tables, unless a file named "-" has taken it.
	Stdout io.Writer
	// Stderr takes notices, and the tables that Stdout cannot.
	Stderr io.Writer
	// Live says that Stderr is a terminal, and may show progress.
	Live bool
	// JSON, HTML and SVG name files. Only [Compare] draws an SVG.
	JSON, HTML, SVG string
}

func (o Output) table() io.Writer {
	if o.JSON == "-" || o.HTML == "-" || o.SVG == "-" {
		return orDiscard(o.Stderr)
	}
	return orDiscard(o.Stdout)
}

func (o Output) terminal() io.Writer {
	if o.Live {
		return o.Stderr
	}
	return nil
}

func orDiscard(w io.Writer) io.Writer {
	if w == nil {
		return io.Discard
	}
	return w
}

// check finds a file that cannot be written before a long run does, and leaves all as they are.
func (o Output) check() error {
	taken := map[string]bool{}
	for _, name := range []string{o.JSON, o.HTML, o.SVG} {
		if name != "" && taken[name] {
			return fmt.Errorf("two reports cannot both go to %s", name)
		}
		if taken[name] = true; name == "" || name == "-" {
			continue
		}
		_, absent := os.Lstat(name)
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o666)
		if err != nil {
			return fmt.Errorf("cannot write the report: %w", err)
		}
		file.Close()
		if errors.Is(absent, fs.ErrNotExist) {
			os.Remove(name)
		}
	}
	return nil
}

func (o Output) save(r *report.Report) error {
	return errors.Join(o.write(o.JSON, r.WriteJSON), o.write(o.HTML, r.WriteHTML), o.write(o.SVG, r.WriteSVG))
}

func (o Output) write(name string, render func(io.Writer) error) error {
	if name == "" {
		return nil
	}
	var content bytes.Buffer
	if err := render(&content); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if name == "-" {
		_, err := content.WriteTo(orDiscard(o.Stdout))
		return err
	}
	return os.WriteFile(name, content.Bytes(), 0o666)
}
