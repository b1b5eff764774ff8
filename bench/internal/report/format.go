package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"xtomp/bench/internal/load"
)

// figure writes v to three significant digits, and never with an exponent.
func figure(v float64) string {
	if v == 0 {
		return "0"
	}
	// The factor moves what will round up, such as 9.996, into the next decade.
	decimals := 2 - int(math.Floor(math.Log10(math.Abs(v)*1.0005)))
	return strconv.FormatFloat(v, 'f', min(max(decimals, 0), 4), 64)
}

// scaled writes v in the largest of units, each a thousand of the one before, that it fills.
func scaled(v float64, units ...string) string {
	for len(units) > 1 && math.Abs(v) >= 999.5 {
		v, units = v/1000, units[1:]
	}
	return figure(v) + units[0]
}

func quantity(v float64) string { return scaled(v, "", "k", "M", "G") }

func size[N int64 | float64](bytes N) string {
	return scaled(float64(bytes), " B", " kB", " MB", " GB")
}

func span[N time.Duration | float64](ns N) string {
	return scaled(float64(ns), " ns", " µs", " ms", " s")
}

// whole writes n in full, with commas.
func whole[N int | uint64](n N) string {
	digits := fmt.Sprint(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return whole(n) + " " + noun
}

// describe says in a line what a scenario does.
func describe(s load.Scenario) string {
	var parts []string
	add := func(applies bool, text string) {
		if applies {
			parts = append(parts, text)
		}
	}
	sender, receiver := "publisher", "subscriber"
	switch s.Kind {
	case load.Idle:
		return counted(s.Subscribers, "idle subscriber")
	case load.Churn:
		return counted(s.Subscribers, "client") + " connecting, subscribing and leaving"
	case load.Request:
		sender, receiver = "requester", "responder"
	case load.Queue, load.Depth:
		receiver = "consumer"
	}
	add(!s.SubscribeOnly, counted(s.Publishers, sender))
	add(!s.PublishOnly, counted(s.Subscribers, receiver))
	add(s.DistinctIDs, "distinct ids")
	add(s.Stalled > 0, whole(s.Stalled)+" more stalled")
	add(s.Topics > 0, counted(s.Topics, "topic"))
	add(s.Prefetch > 0, "an ACK per message")
	add(s.Messages > 0, counted(s.Messages, "stored message"))
	add(true, whole(s.Size)+"-byte bodies")
	add(s.Compress, "compressed")
	add(s.Headers+s.SubscribeHeaders != "", "further headers")
	add(s.HeartBeat > 0, "heart-beats every "+s.HeartBeat.String())
	add(s.Think > 0, s.Think.String()+" of thought for each")
	add(s.Rate > 0, exact(s.Rate)+" messages/s")
	add(s.Rate == 0 && !s.FlatOut && s.Window > 0, whole(s.Window)+" in flight for each "+sender)
	add(s.FlatOut, "flat out")
	add(s.QuietRate > 0, "a quiet topic beside")
	return strings.Join(parts, ", ")
}
