package report

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// Charts are plain SVG, with no script or style sheet, so that one drawing
// serves the HTML report and a README alike. They are drawn as wide as a phone
// and enlarged elsewhere, so that their text is never shrunk.
const (
	chartWidth  = 350
	enlargement = 1.4
	ink         = "#1f2328"
	faint       = "#656d76"
	grid        = "#d8dee4"
	accent      = "#0b6bcb"
	muted       = "#9aa5b1"
)

type canvas struct{ strings.Builder }

func newCanvas(title string, height float64) *canvas {
	c := &canvas{}
	fmt.Fprintf(c, `<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%.0f" height="%.0f" viewBox="0 0 %d %.0f" font-family="system-ui, sans-serif" font-size="13">`+"\n",
		chartWidth*enlargement, height*enlargement, chartWidth, height)
	fmt.Fprintf(c, "<title>%s</title>\n", html.EscapeString(title))
	c.box(0, 0, chartWidth, height, "#ffffff")
	fmt.Fprintf(c, `<text x="4" y="20" fill="%s" font-size="14" font-weight="600">%s</text>`+"\n", ink, html.EscapeString(title))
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

// barChart draws horizontal bars from zero, under the lines of a caption.
func barChart(title string, caption []string, bars []bar, format func(float64) string) string {
	const right, row, line, letter = chartWidth - 66, 28, 18, 7.2
	top, left, most := 34+line*float64(len(caption)), 0.0, math.SmallestNonzeroFloat64
	for _, b := range bars {
		left, most = max(left, 16+letter*float64(len(b.label))), max(most, b.value, b.high)
	}
	c := newCanvas(title, top+row*float64(len(bars)))
	for i, text := range caption {
		c.text(4, 39+line*float64(i), "start", faint, text)
	}
	length := func(v float64) float64 { return v / most * (right - left) }
	for i, b := range bars {
		y, color := top+row*float64(i), muted
		if b.strong {
			color = accent
		}
		c.text(left-6, y+15, "end", ink, b.label)
		c.box(left, y, max(length(b.value), 1), 20, color)
		if b.high > b.low {
			c.box(left+length(b.low), y+9.25, length(b.high-b.low), 1.5, ink)
		}
		c.text(left+length(max(b.value, b.high))+6, y+15, "start", ink, format(b.value))
	}
	return c.finish()
}

// A point is a value y at x, which is the seconds into a run or a ramp's load.
type point struct {
	x, y     float64
	measured bool
}

// These are the edges of a plot.
const plotLeft, plotRight, plotTop, plotBottom = 66, chartWidth - 22, 44, 190

// A plot is a canvas with two axes, each of which turns a value into a fraction of its length.
type plot struct {
	*canvas
	across, up func(float64) float64
}

func (p plot) x(v float64) float64 { return plotLeft + p.across(v)*(plotRight-plotLeft) }
func (p plot) y(v float64) float64 { return plotBottom - p.up(v)*(plotBottom-plotTop) }

func (p plot) rule(v float64, label string) {
	p.box(plotLeft, p.y(v), plotRight-plotLeft, 1, grid)
	p.text(plotLeft-6, p.y(v)+4, "end", faint, label)
}

func (p plot) tick(v float64, label string) { p.text(p.x(v), plotBottom+18, "middle", faint, label) }

func (p plot) line(points []point, color string) {
	p.WriteString(`<polyline points="`)
	for _, at := range points {
		fmt.Fprintf(p, "%.1f,%.1f ", p.x(at.x), p.y(at.y))
	}
	fmt.Fprintf(p, `" fill="none" stroke="%s" stroke-width="2" stroke-linejoin="round"/>`+"\n", color)
}

// lineChart draws values over time, and shades the time that was measured.
func lineChart(title string, points []point, format func(float64) string) string {
	end, most := points[len(points)-1].x, 1.0
	from, until := end, 0.0
	for _, at := range points {
		if most = max(most, at.y); at.measured {
			from, until = min(from, at.x), at.x
		}
	}
	rise, stride := roundStep(most/4), roundStep(end/5)
	most = math.Ceil(most/rise) * rise
	p := plot{newCanvas(title, plotBottom+26), func(v float64) float64 { return v / end }, func(v float64) float64 { return v / most }}
	if from < until {
		p.box(p.x(from), plotTop, p.x(until)-p.x(from), plotBottom-plotTop, "#edf4fc")
		p.text(p.x(until), plotTop-5, "end", faint, "measured")
	}
	for value := 0.0; value < most+rise/2; value += rise {
		p.rule(value, format(value))
	}
	for at := 0.0; at <= end; at += stride {
		p.tick(at, fmt.Sprintf("%.6g s", at))
	}
	p.line(points, accent)
	return p.finish()
}

// rampChart draws two percentiles against load. Both axes are logarithmic, as
// the load doubles and the latency leaps.
func rampChart(title, unit string, knee float64, p50, p99 []point) string {
	least, most := math.Inf(1), 0.0
	for i := range p50 {
		least, most = min(least, p50[i].y), max(most, p99[i].y)
	}
	least, most = math.Pow(10, math.Floor(math.Log10(least))), math.Pow(10, math.Floor(math.Log10(most))+1)
	first := p50[0].x
	last := max(p50[len(p50)-1].x, 2*first)
	between := func(low, high float64) func(float64) float64 {
		return func(v float64) float64 { return math.Log(v/low) / math.Log(high/low) }
	}
	p := plot{newCanvas(title, plotBottom+44), between(first, last), between(least, most)}
	for value := least; value < 2*most; value *= 10 {
		p.rule(value, span(value))
	}
	stride := math.Exp2(math.Ceil(math.Log2(last/first) / 4))
	for at := first; at <= last; at *= stride {
		p.tick(at, quantity(at))
	}
	p.text(plotRight, plotBottom+38, "end", faint, unit)
	if knee > 0 {
		p.box(p.x(knee), plotTop, 1, plotBottom-plotTop, ink)
		p.text(p.x(knee), plotTop-5, "middle", ink, "knee")
	}
	for i, series := range [][]point{p50, p99} {
		color := []string{faint, accent}[i]
		p.line(series, color)
		for _, at := range series {
			p.box(p.x(at.x)-2.5, p.y(at.y)-2.5, 5, 5, color)
		}
		p.text(plotLeft+50*float64(i), plotBottom+38, "start", color, []string{"■ p50", "■ p99"}[i])
	}
	return p.finish()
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
