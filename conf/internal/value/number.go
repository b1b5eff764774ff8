package value

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// noBound reports whether word lifts a bound that can be lifted: one that has
// a name for zero. The usual names are interchangeable.
func noBound(word, zero string) bool {
	return zero != "" && (word == zero || slices.Contains([]string{"unlimited", "never", "none", "off", "false"}, word))
}

// Count is a whole number from Min to Max.
type Count struct {
	To *int
	// Max is the largest value, or 0 for the largest that 32 bits hold.
	Min, Max int
	// Zero, if set, is the word that 0 stands for.
	Zero string
}

// Set implements [Value].
func (v Count) Set(args []string) error {
	word := strings.ToLower(args[0])
	if noBound(word, v.Zero) {
		word = "0"
	}
	// Some JSON writers give every number a fraction. Out of range, Atoi
	// returns the nearest int, which Check refuses.
	n, err := strconv.Atoi(strings.TrimSuffix(word, ".0"))
	if errors.Is(err, strconv.ErrSyntax) {
		return fmt.Errorf("must be a whole number in plain digits, not %.40q", args[0])
	}
	*v.To = n
	return nil
}

// Check implements [Value].
func (v Count) Check() error {
	if v.Max == 0 {
		v.Max = math.MaxInt32
	}
	switch {
	case *v.To < v.Min:
		return fmt.Errorf("must be at least %d", v.Min)
	case *v.To > v.Max:
		return fmt.Errorf("must be at most %d", v.Max)
	}
	return nil
}

// Print implements [Value].
func (v Count) Print() [][]string {
	if *v.To == 0 && v.Zero != "" {
		return One(v.Zero)
	}
	return One(strconv.Itoa(*v.To))
}

// Factor is a number from 1 to 100 that may have a fraction.
type Factor struct{ To *float64 }

// Set implements [Value].
func (v Factor) Set(args []string) (err error) {
	if *v.To, err = strconv.ParseFloat(args[0], 64); err != nil {
		return fmt.Errorf("must be a number such as 2 or 1.5, not %.40q", args[0])
	}
	return nil
}

// Check implements [Value].
func (v Factor) Check() error {
	if *v.To >= 1 && *v.To <= 100 {
		return nil
	}
	return errors.New("must be from 1 to 100")
}

// Print implements [Value].
func (v Factor) Print() [][]string { return One(strconv.FormatFloat(*v.To, 'f', -1, 64)) }

// Integer is any whole number that 64 bits hold.
type Integer struct{ To *int64 }

// Set implements [Value].
func (v Integer) Set(args []string) (err error) {
	if *v.To, err = strconv.ParseInt(args[0], 10, 64); err != nil {
		return fmt.Errorf("must be a whole number of at most 18 digits, not %.40q", args[0])
	}
	return nil
}

// Check implements [Value].
func (Integer) Check() error { return nil }

// Print implements [Value].
func (v Integer) Print() [][]string { return One(strconv.FormatInt(*v.To, 10)) }

// Chance is a probability above 0, or 0 while it is unset.
type Chance struct{ To *float64 }

var errChance = errors.New("must be above 0 and at most 1, such as 0.25")

// Set implements [Value].
func (v Chance) Set(args []string) (err error) {
	if *v.To, err = strconv.ParseFloat(args[0], 64); err != nil || *v.To == 0 {
		return errChance
	}
	return nil
}

// Check implements [Value].
func (v Chance) Check() error {
	if *v.To >= 0 && *v.To <= 1 {
		return nil
	}
	return errChance
}

// Print implements [Value].
func (v Chance) Print() [][]string {
	if *v.To == 0 {
		return nil
	}
	return Factor(v).Print()
}

// Size is a positive number of bytes, at most Max.
type Size[N int | int64] struct {
	To  *N
	Max N
	// Zero, if set, allows 0 and is the word that it stands for.
	Zero string
}

var (
	sizePattern = regexp.MustCompile(`^(\d+)(?:\.0| ?b)?$|^(\d+(?:\.\d+)?) ?([kmg])(?:i?b|i)?$`)
	sizeUnits   = map[string]float64{"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
)

// Set implements [Value].
func (v Size[N]) Set(args []string) error {
	word := strings.ToLower(args[0])
	if noBound(word, v.Zero) {
		word = "0"
	}
	parts := sizePattern.FindStringSubmatch(word)
	if parts == nil {
		return fmt.Errorf("must be a size such as 512, 16k, 32m or 1g, not %.40q", args[0])
	}
	n, _ := strconv.ParseFloat(parts[1]+parts[2], 64) // too large is infinite
	if n *= sizeUnits[parts[3]]; n > float64(v.Max) {
		return v.tooLarge()
	}
	*v.To = N(n)
	return nil
}

// Check implements [Value].
func (v Size[N]) Check() error {
	switch {
	case *v.To < 0, *v.To == 0 && v.Zero == "":
		return errors.New("must be at least 1")
	case *v.To > v.Max:
		return v.tooLarge()
	}
	return nil
}

func (v Size[N]) tooLarge() error { return fmt.Errorf("must be at most %s", Bytes(int64(v.Max))) }

// Print implements [Value].
func (v Size[N]) Print() [][]string {
	if *v.To == 0 && v.Zero != "" {
		return One(v.Zero)
	}
	return One(Bytes(int64(*v.To)))
}

// Bytes spells a size in the largest unit that divides it.
func Bytes(n int64) string {
	unit := ""
	for _, next := range []string{"k", "m", "g"} {
		if n == 0 || n%1024 != 0 {
			break
		}
		n, unit = n/1024, next
	}
	return strconv.FormatInt(n, 10) + unit
}

// Time is a duration.
type Time struct {
	To *time.Duration
	// Bare is the unit of a number that has none, or empty for seconds.
	Bare string
	// Zero, if set, allows 0 and is the word that it stands for.
	Zero string
}

// maxTime is ten years, which leaves room to add and multiply times without overflow.
const maxTime = 3650 * 24 * time.Hour

var (
	barePattern = regexp.MustCompile(`^\d+(\.\d+)?$`)
	timePattern = regexp.MustCompile(`^(?:(\d{1,5}) ?d ?)?((?:\d+(?:\.\d+)? ?(?:ms|[smh]) ?)*)$`)
)

// Set implements [Value].
func (v Time) Set(args []string) error {
	word := strings.ToLower(args[0])
	switch {
	case noBound(word, v.Zero):
		word = "0s"
	case barePattern.MatchString(word) && v.Bare == "":
		word += "s"
	case barePattern.MatchString(word):
		word += v.Bare
	case strings.HasSuffix(args[0], "M"):
		return errors.New(`ends in "M", which nginx reads as months; write "m" for minutes`)
	}
	parts := timePattern.FindStringSubmatch(word)
	if parts == nil {
		return fmt.Errorf("must be a time such as 500ms, 30s, 5m, 1h or 7d, not %.40q", args[0])
	}
	days, _ := strconv.Atoi(parts[1]) // none is 0
	rest, err := time.ParseDuration("0s" + strings.ReplaceAll(parts[2], " ", ""))
	if err != nil || rest > maxTime {
		return errTooLong
	}
	*v.To = time.Duration(days)*24*time.Hour + rest
	return nil
}

var errTooLong = errors.New("must be at most 3650d")

// Check implements [Value].
func (v Time) Check() error {
	switch {
	case *v.To < 0, *v.To == 0 && v.Zero == "":
		return errors.New("must be more than 0")
	case *v.To > maxTime:
		return errTooLong
	}
	return nil
}

// Print implements [Value].
func (v Time) Print() [][]string {
	switch d := *v.To; {
	case d == 0:
		return One(v.Zero)
	case d%time.Hour == 0:
		return One(fmt.Sprintf("%dh", d/time.Hour))
	case d%time.Minute == 0:
		return One(fmt.Sprintf("%dm", d/time.Minute))
	case d%time.Second == 0:
		return One(fmt.Sprintf("%ds", d/time.Second))
	case d%time.Millisecond == 0:
		return One(fmt.Sprintf("%dms", d/time.Millisecond))
	default:
		return One(fmt.Sprintf("%d.%06dms", d/time.Millisecond, d%time.Millisecond))
	}
}
