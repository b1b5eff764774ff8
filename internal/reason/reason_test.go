package reason

import (
	"os"
	"regexp"
	"slices"
	"testing"

	"xtomp/limits"
)

func TestAllHasEveryConstant(t *testing.T) {
	var declared []limits.Word
	for _, file := range []string{"reason.go", "../../limits/error.go"} {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, constant := range regexp.MustCompile(`(?m)^\t\w+ +(?:Word )?= "(.+?)"`).FindAllSubmatch(source, -1) {
			declared = append(declared, limits.Word(constant[1]))
		}
	}
	if !slices.Equal(All, declared) {
		t.Errorf("All is %q, and the constants are %q", All, declared)
	}
}
