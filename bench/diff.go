package bench

import (
	"errors"
	"fmt"
	"io"
	"os"

	"xtomp/bench/internal/report"
)

// Diff compares two files of results in JSON, and writes a table to w. It returns
// an error if a figure has got worse by more than its noise and by more than
// tolerance, which is a fraction such as 0.1.
func Diff(w io.Writer, before, after string, tolerance float64) error {
	if !(tolerance >= 0) {
		return errors.New("tolerance must be 0 or more")
	}
	var reports [2]*report.Report
	for i, name := range []string{before, after} {
		file, err := os.Open(name)
		if err != nil {
			return err
		}
		reports[i], err = report.Read(file)
		if file.Close(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return report.WriteDiff(w, reports[0], reports[1], tolerance)
}
