package clues

import (
	"slices"
	"testing"
)

func TestFindReportsEachValueOnce(t *testing.T) {
	var x Index[string]
	x.Add("anything", []string{""})
	x.Add("ann", []string{".ann", "public", "public"})
	x.Add("nothing", nil)
	x.Remove(x.Add("gone", []string{"public", "public"}))
	for name, want := range map[string][]string{
		"":               {"anything"},
		"room.bob":       {"anything"},
		"room.ann":       {"anything", "ann"},
		"public.ann.ann": {"anything", "ann"},
	} {
		var got []string
		if x.Find(name, func(v string) { got = append(got, v) }); !slices.Equal(got, want) {
			t.Errorf("%q finds %v, want %v", name, got, want)
		}
	}
}
