package loop

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"
)

// An auditFile is uber.stomp. Its lock is never held during a write, so that a
// disk that hangs does not hang a reload.
type auditFile struct {
	mu     sync.Mutex
	path   string
	file   *os.File // nil if the next write must open it
	joined []byte   // the writer's own
}

// use starts a file at a new path, or opens the old path again in case its
// file has been moved away.
func (f *auditFile) use(path string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var file *os.File
	var err error
	if path != f.path {
		err = setAside(path, time.Now())
	}
	if err == nil {
		file, err = openToAppend(path)
	}
	// A full disk is no mistake in the configuration. Each write will try again.
	if err != nil && !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
		return err
	}
	f.path = path
	f.replace(file)
	return nil
}

func (f *auditFile) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replace(nil)
}

func (f *auditFile) replace(file *os.File) {
	if f.file != nil {
		_ = f.file.Close() // each write has had its own verdict
	}
	f.file = file
}

func (f *auditFile) current() (file *os.File, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file == nil {
		f.file, err = openToAppend(f.path)
	}
	return f.file, err
}

// openToAppend fails, rather than wait, for a named pipe that has no reader.
func openToAppend(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o640)
}

// setAside renames a file that has records in it, to a name that is free.
func setAside(path string, now time.Time) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil // if anything is wrong, opening it says what
	}
	stem := path + now.UTC().Format(".20060102T150405Z")
	for name, n := stem, 1; ; name, n = fmt.Sprintf("%s.%d", stem, n), n+1 {
		if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
			return os.Rename(path, name)
		} else if err != nil {
			return err
		}
	}
}

// append returns how many chunks it wrote. It takes back any part of the next.
func (f *auditFile) append(chunks []chunk) (whole int, err error) {
	data := chunks[0].data
	if len(chunks) > 1 {
		data = f.joined[:0]
		for _, c := range chunks {
			data = append(data, c.data...)
		}
		if cap(data) <= 2*auditWrite {
			f.joined = data
		}
	}
	var file *os.File
	n := 0
	for again := true; again; again = errors.Is(err, fs.ErrClosed) { // by a reload
		if file, err = f.current(); err == nil {
			var more int
			more, err = file.Write(data[n:])
			n += more
		}
	}
	for ; whole < len(chunks) && n >= len(chunks[whole].data); whole++ {
		n -= len(chunks[whole].data)
	}
	if n > 0 {
		if failure := takeBack(file, n); failure != nil {
			err = fmt.Errorf("%w, and part of a record remains: %w", err, failure)
		}
	}
	return whole, err
}

func takeBack(file *os.File, bytes int) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return file.Truncate(info.Size() - int64(bytes))
}
