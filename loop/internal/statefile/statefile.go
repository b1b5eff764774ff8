// Package statefile keeps what a broker has stored from an orderly stop to the
// next start. It knows how the file is framed, checked, replaced and locked, and
// nothing of what its records mean. docs/state-file.md describes the format.
package statefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// The files beside the state file have its name and one of these.
const (
	lockSuffix    = ".lock"
	partialSuffix = ".new"
	loadedSuffix  = ".loaded"
)

// A File is a path that one broker has claimed for its state.
type File struct {
	Path string
	lock *flock.Flock
}

// Claim takes a path until [File.Release], and checks that a file can be written there.
//
// Without the lock, a broker that started while another was still stopping
// would find no file, and would later overwrite the one that the other left.
func Claim(path string) (*File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() || os.IsPathSeparator(path[len(path)-1]) {
		return nil, errors.New("it must name a regular file")
	}
	f := &File{Path: path, lock: flock.New(path + lockSuffix)}
	locked, err := f.lock.TryLock()
	if err == nil && !locked {
		return nil, errors.New("another broker is using it, or has not yet finished stopping")
	}
	if err == nil {
		err = f.probe()
	}
	if err != nil {
		f.Release()
		return nil, fmt.Errorf("its folder cannot be written: %w", err)
	}
	return f, nil
}

// Release lets another broker claim the path.
func (f *File) Release() { _ = f.lock.Close() } // nothing was written to it

func (f *File) probe() error {
	partial, err := f.create()
	if err != nil {
		return err
	}
	return errors.Join(partial.Close(), os.Remove(partial.Name()))
}

// create starts the next file. Its name is fixed, so that what a broker leaves
// if it is killed while it writes is cleared away by the next.
func (f *File) create() (*os.File, error) {
	_ = os.Remove(f.Path + partialSuffix) // if one stays, opening says why
	return os.OpenFile(f.Path+partialSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}

// Exists reports whether there is a file to load.
func (f *File) Exists() bool {
	_, err := os.Lstat(f.Path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Load has use read the file, which stays as it is until [File.Retire].
func (f *File) Load(use func(*Reader) error) error {
	in, err := os.Open(f.Path)
	if err != nil {
		return err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return err
	}
	r, err := NewReader(in, info.Size())
	if err != nil {
		return err
	}
	return use(r)
}

// Retire renames a file that has been loaded, so that a start after a crash
// does not deliver its messages again.
func (f *File) Retire() error { return rename(f.Path, f.Path+loadedSuffix) }

// Save writes the file whole or not at all, and returns once it is on the disk.
func (f *File) Save(h Header, records Records) error {
	partial, err := f.create()
	if err != nil {
		return err
	}
	err = errors.Join(Encode(partial, h, records), partial.Sync(), partial.Close())
	if err != nil {
		_ = os.Remove(partial.Name()) // the next start tries again
		return err
	}
	return rename(partial.Name(), f.Path)
}

// rename returns once the new name would outlast a power cut.
func rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	if folder, err := os.Open(filepath.Dir(to)); err == nil {
		_ = folder.Sync() // some file systems cannot, and the rename has happened
		_ = folder.Close()
	}
	return nil
}
