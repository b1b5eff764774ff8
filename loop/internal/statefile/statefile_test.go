package statefile

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

var (
	header  = Header{Stopped: time.Unix(1e9, 5).UTC(), Epoch: "7", NextMessage: 1 << 60, LastSession: 3, ReplyKey: []byte("key")}
	samples = []string{"one", "two", "\x00\n\xff"}
)

func recordsOf(texts ...string) Records {
	return func(write func([]byte) error) (err error) {
		for _, text := range texts {
			err = errors.Join(err, write([]byte(text)))
		}
		return err
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func encoded(t testing.TB, texts ...string) []byte {
	var file bytes.Buffer
	must(t, Encode(&file, header, recordsOf(texts...)))
	return file.Bytes()
}

func decode(file []byte) (h Header, texts []string, err error) {
	r, err := NewReader(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return h, nil, err
	}
	err = r.Each(func(record []byte) error {
		texts = append(texts, string(record))
		return nil
	})
	return r.Header, texts, err
}

func claim(t *testing.T) *File {
	f, err := Claim(filepath.Join(t.TempDir(), "state"))
	must(t, err)
	t.Cleanup(f.Release)
	return f
}

func neighbours(t *testing.T, f *File) []string {
	names, err := fs.Glob(os.DirFS(filepath.Dir(f.Path)), "*")
	must(t, err)
	return names
}

func TestSavedFileIsPrivateWholeAndLoadedOnce(t *testing.T) {
	f, want := claim(t), append([]string{strings.Repeat("x", 3*bufferSize)}, samples...)
	must(t, f.Save(header, recordsOf(want...)))
	info, err := os.Stat(f.Path)
	if must(t, err); info.Mode() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
	file, err := os.ReadFile(f.Path)
	must(t, err)
	h, got, err := decode(file)
	if must(t, err); !reflect.DeepEqual(h, header) || !slices.Equal(got, want) {
		t.Errorf("got %+v and %.20q", h, got)
	}
	must(t, f.Retire())
	if names := neighbours(t, f); f.Exists() || !slices.Equal(names, []string{"state.loaded", "state.lock"}) {
		t.Errorf("the folder has %q", names)
	}
}

func TestEveryDamageIsNoticedBeforeItIsGivenOut(t *testing.T) {
	whole := encoded(t, samples...)
	check := func(how string, file []byte) {
		t.Helper()
		_, got, err := decode(file)
		if err == nil || !strings.Contains(err.Error(), "damaged") || len(got) > len(samples) || !slices.Equal(got, samples[:len(got)]) {
			t.Fatalf("%s: got %q and %v from %q", how, got, err, file)
		}
	}
	for i := range whole {
		check("cut short", whole[:i])
		check("a byte lost", slices.Concat(whole[:i], whole[i+1:]))
		for bit := range 8 {
			file := slices.Clone(whole)
			file[i] ^= 1 << bit
			check("a bit flipped", file)
		}
	}
	first, size := len(encoded(t))-2*wordSize, len(samples[0])+2*wordSize
	before, one, two, after := whole[:first], whole[first:][:size], whole[first+size:][:size], whole[first+2*size:]
	check("a block lost", slices.Concat(before, two, after))
	check("a block repeated", slices.Concat(before, one, one, two, after))
	check("blocks swapped", slices.Concat(before, two, one, after))
	check("zeros for a tail", slices.Concat(before, one, make([]byte, size+len(after))))
	check("a newline added", slices.Concat(whole, []byte("\n")))
	check("two files joined", slices.Concat(whole, whole))
	check("line ends converted", bytes.ReplaceAll(whole, []byte("\n"), []byte("\r\n")))
}

func TestNewerVersionIsNamed(t *testing.T) {
	file := encoded(t)
	file[len(magic)+wordSize-1]++
	if _, _, err := decode(file); err == nil || !strings.Contains(err.Error(), "version 2") {
		t.Errorf("got %v", err)
	}
}

func TestFailedSaveLeavesNothing(t *testing.T) {
	f := claim(t)
	err := f.Save(header, func(write func([]byte) error) error {
		must(t, write(make([]byte, 2*bufferSize)))
		return syscall.ENOSPC
	})
	if names := neighbours(t, f); !errors.Is(err, syscall.ENOSPC) || !slices.Equal(names, []string{"state.lock"}) {
		t.Errorf("got %v, and the folder has %q", err, names)
	}
}

func TestKillInMidWriteLeavesNoStateAndNoObstacle(t *testing.T) {
	const variable = "STATEFILE_TO_DIE_ON"
	if path := os.Getenv(variable); path != "" {
		f, err := Claim(path)
		must(t, err)
		t.Fatal(f.Save(header, func(write func([]byte) error) error {
			must(t, write(make([]byte, 2*bufferSize)))
			self, _ := os.FindProcess(os.Getpid())
			must(t, self.Kill())
			select {}
		}))
	}
	f := &File{Path: filepath.Join(t.TempDir(), "state")}
	victim := exec.Command(os.Args[0], "-test.run", t.Name())
	victim.Env = append(os.Environ(), variable+"="+f.Path)
	out, _ := victim.CombinedOutput()
	if names := neighbours(t, f); !slices.Equal(names, []string{"state.lock", "state.new"}) {
		t.Fatalf("the folder has %q after:\n%s", names, out)
	}

	f, err := Claim(f.Path)
	must(t, err)
	defer f.Release()
	if names := neighbours(t, f); f.Exists() || len(names) != 1 {
		t.Errorf("the next broker finds %q", names)
	}
}

func TestFullDiskFailsTheWrite(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip(err)
	}
	defer full.Close()
	for _, size := range []int{1, 2 * bufferSize} {
		if err := Encode(full, header, recordsOf(strings.Repeat("x", size))); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("a record of %d bytes: got %v", size, err)
		}
	}
}

func TestOneBrokerAtATime(t *testing.T) {
	f := claim(t)
	if _, err := Claim(f.Path); err == nil || !strings.Contains(err.Error(), "another broker") {
		t.Errorf("got %v", err)
	}
	f.Release()
	next, err := Claim(f.Path)
	must(t, err)
	next.Release()
}

func TestPathThatCannotHoldAFileIsRefused(t *testing.T) {
	folder := t.TempDir()
	for path, want := range map[string]string{
		folder:                      "regular file",
		folder + "/new/":            "regular file",
		os.DevNull:                  "regular file",
		folder + "/missing/state":   "cannot be written",
		os.DevNull + "/under/state": "cannot be written",
	} {
		if _, err := Claim(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(encoded(f))
	f.Add(encoded(f, samples...))
	f.Fuzz(func(t *testing.T, file []byte) {
		_, texts, err := decode(file)
		if err != nil {
			return
		}
		if _, again, err := decode(encoded(t, texts...)); err != nil || !slices.Equal(again, texts) {
			t.Errorf("%q became %q (%v)", texts, again, err)
		}
	})
}
