// Package value has the kinds of value that directives take. Each is tied to
// a field, which it can parse into, check and print.
//
// Errors are predicates, written to follow the directive's name.
package value

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Hidden is printed in place of a secret.
const Hidden = "********"

// A Value is the field behind one directive.
type Value interface {
	// Set parses the arguments of one statement, of which there is at least one.
	Set(args []string) error
	// Check reports whether the field holds something valid, however it got there.
	Check() error
	// Print returns the arguments of each statement that would restore the field.
	Print() [][]string
}

// One returns what Print does for a single statement, or for none if its first word is empty.
func One(args ...string) [][]string {
	if len(args) == 0 || args[0] == "" {
		return nil
	}
	return [][]string{args}
}

// Printable refuses what no name, path or password has on purpose.
func Printable(text string) error {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return errors.New("has a control character, or is not UTF-8")
	}
	return nil
}

// Text is a string that may be unset.
type Text struct {
	To *string
	// Secret hides it when printed.
	Secret bool
	// Valid, if set, checks it further.
	Valid func(string) error
}

// Set implements [Value].
func (v Text) Set(args []string) error {
	*v.To = args[0]
	return nil
}

// Check implements [Value].
func (v Text) Check() error {
	if err := Printable(*v.To); err != nil || v.Valid == nil || *v.To == "" {
		return err
	}
	return v.Valid(*v.To)
}

// Print implements [Value].
func (v Text) Print() [][]string {
	if v.Secret && *v.To != "" {
		return One(Hidden)
	}
	return One(*v.To)
}

// Switch is on or off.
type Switch struct {
	To *bool
	// Also is one more word for on.
	Also string
	// Inverted makes the field true for off.
	Inverted bool
}

// Set implements [Value].
func (v Switch) Set(args []string) error {
	switch strings.ToLower(args[0]) {
	case "on", "yes", "true", "1", v.Also:
		*v.To = !v.Inverted
	case "off", "no", "false", "0":
		*v.To = v.Inverted
	default:
		return fmt.Errorf("must be on or off, not %.40q", args[0])
	}
	return nil
}

// Check implements [Value].
func (Switch) Check() error { return nil }

// Print implements [Value].
func (v Switch) Print() [][]string {
	if *v.To != v.Inverted {
		return One("on")
	}
	return One("off")
}

// Choice is one of a few words. It may be unset if they include "".
type Choice struct {
	To *string
	Of []string
}

// Set implements [Value].
func (v Choice) Set(args []string) error {
	*v.To = strings.ToLower(args[0])
	return nil
}

// Check implements [Value].
func (v Choice) Check() error {
	if slices.Contains(v.Of, *v.To) {
		return nil
	}
	return fmt.Errorf("must be one of %s, not %.40q", strings.TrimSuffix(strings.Join(v.Of, ", "), ", "), *v.To)
}

// Print implements [Value].
func (v Choice) Print() [][]string { return One(*v.To) }

// List is any number of items, separated by spaces or commas. Each statement adds to it.
type List struct {
	To *[]string
	// Tidy, if set, puts an item into its usual form.
	Tidy func(string) string
	// Valid, if set, checks an item further.
	Valid func(string) error
	// Hide, if set, takes the secrets out of an item that is printed.
	Hide func(string) string
}

// Set implements [Value].
func (v List) Set(args []string) error {
	before := len(*v.To)
	for item := range strings.SplitSeq(strings.Join(args, ","), ",") {
		if item = strings.TrimSpace(item); item == "" {
			continue
		}
		if v.Tidy != nil {
			item = v.Tidy(item)
		}
		*v.To = append(*v.To, item)
	}
	if len(*v.To) == before {
		return errors.New("needs a value")
	}
	return nil
}

// Check implements [Value].
func (v List) Check() error {
	for _, item := range *v.To {
		if item == "" {
			return errors.New("has an empty item")
		}
		if err := (Text{To: &item, Valid: v.Valid}).Check(); err != nil {
			return err
		}
	}
	return nil
}

// Print implements [Value].
func (v List) Print() [][]string {
	items := slices.Clone(*v.To)
	if v.Hide != nil {
		for i := range items {
			items[i] = v.Hide(items[i])
		}
	}
	return One(items...)
}

// Optional is a value whose field is nil until it is set.
type Optional[T any] struct {
	To **T
	// Of returns the kind of value, tied to the field once there is one.
	Of func(*T) Value
}

// Set implements [Value].
func (v Optional[T]) Set(args []string) error {
	*v.To = new(T)
	return v.Of(*v.To).Set(args)
}

// Check implements [Value].
func (v Optional[T]) Check() error {
	if *v.To == nil {
		return nil
	}
	return v.Of(*v.To).Check()
}

// Print implements [Value].
func (v Optional[T]) Print() [][]string {
	if *v.To == nil {
		return nil
	}
	return v.Of(*v.To).Print()
}
