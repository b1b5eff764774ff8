package report

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// Charts are plain SVG, with no script or style sheet, so that one drawing
// serves the HTML report and a README alike.
const (
	chartWidth = 640
	ink        = "#1f2328"
	faint      = "#656d76"
	grid       = "#d8dee4"
	accent     = "#0b6bcb"
	muted      = "#9aa5b1"
)

type canvas struct{ strings.Builder }

func newCanvas(title string, height float64) *canvas {
	c := &canvas{}
	fmt.Fprintf(c, `<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%d" height="%.0f" viewBox="0 0 %[1]d %.0[2]f" font-family="system-ui, sans-serif" font-size="13">`+"\n", chartWidth, height)
	fmt.Fprintf(c, "<title>%s</title>\n", html.EscapeString(title))
	c.box(0, 0, chartWidth, height, "#ffffff")
	fmt.Fprintf(c, `<text x="16" y="26" fill="%s" font-size="15" font-weight="600">%s</text>`+"\n", ink, html.EscapeString(title))
	return c
}

func (c *canvas) text(x, y float64, anchor, color, text string) {
	fmt.Fprintf(c, `<text x="%.1f" y="%.1f" text-anchor="%s" fill="%s">%s</text>`+"\n", x, y, anchor, color, html.EscapeString(text))
}

func (c *canvas) box(x, y, width, height float64, color string) {
	fmt.Fprintf(c, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"/>`+"\n", x, y, width, height, color)
}

func (c *canvas) finish() string { return c.String() + "</svg>\n" }

// A bar is a value, and the range that it was seen in if high is above low.
type bar struct {
	label            string
	value, low, high float64
	strong           bool
}

// barChart draws horizontal bars from zero, with a caption under the title if there is one.
func barChart(title, caption string, bars []bar, format func(float64) string) string {
	const left, right, row = 130, chartWidth - 80, 30
	top, most := 44.0, math.SmallestNonzeroFloat64
	if caption != "" {
		top += 20
	}
	for _, b := range bars {
		most = max(most, b.value, b.high)
	}
	c := newCanvas(title, top+row*float64(len(bars))+8)
	if caption != "" {
		c.text(16, 46, "start", faint, caption)
	}
	length := func(v float64) float64 { return v / most * (right - left) }
	for i, b := range bars {
		y, color := top+row*float64(i), muted
		if b.strong {
			color = accent
		}
		c.text(left-10, y+15, "end", ink, b.label)
		c.box(left, y, max(length(b.value), 1), 20, color)
		if b.high > b.low {
			c.box(left+length(b.low), y+9.25, length(b.high-b.low), 1.5, ink)
		}
		c.text(left+length(max(b.value, b.high))+8, y+15, "start", ink, format(b.value))
	}
	return c.finish()
}

// A point is a value at some seconds into a run.
type point struct {
	at, value float64
	measured  bool
}

// lineChart draws values over time, and shades the time that was measured.
func lineChart(title string, points []point, format func(float64) string) string {
	const left, right, top, bottom = 76, chartWidth - 28, 48, 200
	end, most := points[len(points)-1].at, 1.0
	for _, p := range points {
		most = max(most, p.value)
	}
	rise, stride := roundStep(most/4), roundStep(end/8)
	most = math.Ceil(most/rise) * rise
	x := func(at float64) float64 { return left + at/end*(right-left) }
	y := func(value float64) float64 { return bottom - value/most*(bottom-top) }

	c := newCanvas(title, bottom+32)
	var line strings.Builder
	from, until := end, 0.0
	for _, p := range points {
		fmt.Fprintf(&line, "%.1f,%.1f ", x(p.at), y(p.value))
		if p.measured {
			from, until = min(from, p.at), p.at
		}
	}
	if from < until {
		c.box(x(from), top, x(until)-x(from), bottom-top, "#edf4fc")
		c.text(x(until), top-5, "end", faint, "measured")
	}
	for value := 0.0; value < most+rise/2; value += rise {
		c.box(left, y(value), right-left, 1, grid)
		c.text(left-8, y(value)+4, "end", faint, format(value))
	}
	for at := 0.0; at <= end; at += stride {
		c.text(x(at), bottom+20, "middle", faint, fmt.Sprintf("%.6g s", at))
	}
	fmt.Fprintf(c, `<polyline points="%s" fill="none" stroke="%s" stroke-width="2" stroke-linejoin="round"/>`+"\n", line.String(), accent)
	return c.finish()
}

// roundStep returns the least of 1, 2 or 5 times a power of ten that reaches v.
func roundStep(v float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(v)))
	for _, times := range []float64{1, 2, 5} {
		if times*power >= v {
			return times * power
		}
	}
	return 10 * power
}
