package shrink_test

import (
	"reflect"
	"slices"
	"testing"

	"xtomp/internal/shrink"
)

func TestAMapIsCopiedEachTimeItFallsToAQuarter(t *testing.T) {
	m := map[int]int{}
	for i := range 1024 {
		m[i] = -i
	}
	var peak shrink.Peak
	var copiedAt []int
	for i := 1023; i > 1; i-- {
		was := m
		if m = shrink.Delete(m, i, &peak); reflect.ValueOf(m).Pointer() != reflect.ValueOf(was).Pointer() {
			copiedAt = append(copiedAt, len(m))
		}
	}
	if !slices.Equal(copiedAt, []int{256, 64, 16, 4}) || len(m) != 2 || m[1] != -1 {
		t.Errorf("copied at %v, leaving %v", copiedAt, m)
	}
}
