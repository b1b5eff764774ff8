package conf

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"xtomp/conf/internal/syntax"
)

// maxText bounds a config file and all that it includes, together.
const maxText = 16 << 20

// A fileSet reads a config file and the files that it includes.
type fileSet struct {
	main  string        // empty if the text came from no file
	read  int           // bytes so far
	open  []os.FileInfo // the included files that are being expanded
	empty []string      // the included files that have no bytes
}

// text returns the content of a file, within what is left of maxText.
func (s *fileSet) text(file string) ([]byte, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(maxText-s.read)+1))
	if s.read += len(data); s.read > maxText {
		return nil, fmt.Errorf("%s: a config file may be at most %dm long, with all that it includes", file, maxText>>20)
	}
	return data, err
}

// parse returns the statements of a file, with those of its includes in their places.
func (s *fileSet) parse(file string, data []byte) ([]*syntax.Statement, error) {
	body, err := formatOf(file).Parse(file, data)
	if err != nil {
		return nil, err
	}
	return s.expand(body)
}

func (s *fileSet) expand(body []*syntax.Statement) (expanded []*syntax.Statement, err error) {
	for _, st := range body {
		st.Name = strings.ToLower(st.Name)
		if st.Name != includeDirective.name {
			if st.Body, err = s.expand(st.Body); err != nil {
				return nil, err
			}
			expanded = append(expanded, st)
			continue
		}
		files, err := s.matches(st)
		if err != nil {
			return nil, st.Errorf("include %v", err)
		}
		for _, file := range files {
			included, err := s.include(file)
			if _, located := errors.AsType[*syntax.Error](err); located {
				return nil, err
			} else if err != nil {
				return nil, st.Errorf("include: %v", err)
			}
			expanded = append(expanded, included...)
		}
	}
	return expanded, nil
}

var globEscaper = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)

// matches returns the files that an include names, in order. As in nginx, a
// relative path starts beside the main file, and a glob may match nothing.
func (s *fileSet) matches(include *syntax.Statement) ([]string, error) {
	args, err := arguments(includeDirective, include)
	if err != nil {
		return nil, err
	}
	if s.main == "" {
		return nil, errors.New("works only in a file")
	}
	pattern, folder := args[0], filepath.Dir(s.main)
	if filepath.IsAbs(pattern) {
		folder = ""
	}
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{filepath.Join(folder, pattern)}, nil
	}
	files, err := filepath.Glob(filepath.Join(globEscaper.Replace(folder), pattern))
	if err != nil {
		return nil, errors.New("has a malformed glob")
	}
	// As in a shell, a wildcard skips hidden files, such as an editor's.
	hidden := func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }
	return slices.DeleteFunc(files, func(file string) bool { return hidden(file) && !hidden(pattern) }), nil
}

func (s *fileSet) include(file string) ([]*syntax.Statement, error) {
	info, err := os.Stat(file)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", file)
	case slices.ContainsFunc(s.open, func(outer os.FileInfo) bool { return os.SameFile(outer, info) }):
		return nil, fmt.Errorf("%s includes itself", file)
	}
	data, err := s.text(file)
	if err != nil {
		return nil, err
	}
	if len(data) == 0 {
		s.empty = append(s.empty, file)
	}
	s.open = append(s.open, info)
	defer func() { s.open = s.open[:len(s.open)-1] }()
	return s.parse(file, data)
}
