// Package report presents results: as tables, JSON, HTML and SVG.
package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"xtomp/bench/internal/load"
	"xtomp/bench/internal/proc"
)

// format is the version of the JSON. It rises when a field goes or changes
// its meaning, and not when one is added.
const format = 1

// A Report is everything that one command measured.
type Report struct {
	Format     int            `json:"format"`
	Started    time.Time      `json:"started"`
	Machine    Machine        `json:"machine"`
	Comparison *Comparison    `json:"comparison,omitzero"`
	Ramps      []*Ramp        `json:"ramps,omitzero"`
	Results    []*load.Result `json:"results"`
}

// Machine is where the generator ran.
type Machine struct {
	Processor string `json:"processor"`
	Cores     int    `json:"cores"`
	Kernel    string `json:"kernel"`
	Go        string `json:"go"`
}

// New returns an empty report.
func New() *Report {
	return &Report{
		Format:  format,
		Started: time.Now().UTC().Truncate(time.Second),
		Machine: Machine{Processor: proc.Processor(), Cores: runtime.NumCPU(), Kernel: proc.Kernel(), Go: runtime.Version()},
		Results: []*load.Result{},
	}
}

func (m Machine) String() string {
	return counted(m.Cores, "core") + " of " + m.Processor + ", " + m.Kernel + ", " + m.Go
}

// WriteJSON writes the whole report.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// Read reads what WriteJSON wrote.
func Read(in io.Reader) (*Report, error) {
	var r Report
	if err := json.NewDecoder(transform.NewReader(in, unicode.BOMOverride(transform.Nop))).Decode(&r); err != nil {
		return nil, fmt.Errorf("not the output of xtomp bench --json: %w", err)
	}
	switch {
	case r.Format > format:
		return nil, fmt.Errorf("its format is %d, and this release reads only up to %d", r.Format, format)
	case r.Format < 1 || len(r.Results) == 0 || slices.Contains(r.Results, nil):
		return nil, errors.New("not the output of xtomp bench --json: it lacks a format or results")
	}
	return &r, nil
}
