package store

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/rocketmq/rocketmq/internal/test/testrun"
)

const firstSegment = "00000000000000000000.log"

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	testrun.Main(m)
}

// An image is the files of a closed store.
type image map[string][]byte

func readImage(t require.TestingT, dir string) image {
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	img := image{}
	for _, f := range files {
		img[f.Name()], err = os.ReadFile(filepath.Join(dir, f.Name()))
		require.NoError(t, err)
	}
	return img
}

// write replaces the content of dir.
func (img image) write(t require.TestingT, dir string) {
	require.NoError(t, os.RemoveAll(dir))
	require.NoError(t, os.Mkdir(dir, 0o700))
	for name, data := range img {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, fileMode))
	}
}

func (img image) with(name string, data []byte) image {
	changed := maps.Clone(img)
	changed[name] = data
	return changed
}

func (img image) segments() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(img)), func(name string) bool { return !strings.HasSuffix(name, segmentSuffix) })
}

// build stores the bodies and two lines of state, and returns where each record ends in the log.
func build(t require.TestingT, dir string, opts Options, bodies ...string) (img image, ends []int) {
	image{}.write(t, dir)
	s, err := Open(dir, opts)
	require.NoError(t, err)
	for _, body := range bodies {
		r := record(orders, body, "KEYS", "k")
		require.NoError(t, s.Append(1, r))
		ends = append(ends, int(r.LogOffset)+r.Size())
	}
	require.NoError(t, s.State.Set("t", "a", "1"))
	require.NoError(t, s.State.Set("t", "b", "2"))
	require.NoError(t, s.Close())
	return readImage(t, dir), ends
}

// opensWith checks that a store holds exactly some bodies, and that it takes and keeps one more.
func opensWith(t require.TestingT, dir string, bodies []string) {
	for range 2 {
		s, err := Open(dir, Options{})
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf("%q", bodies), fmt.Sprintf("%q", readAll(t, s, orders)))
		found, err := s.Find(orders.Topic, "k", 0, 9, 1000)
		require.NoError(t, err)
		require.Len(t, bodiesIn(t, found), len(bodies))
		require.NoError(t, s.Append(2, record(orders, "more", "KEYS", "k")))
		require.NoError(t, s.Close())
		bodies = append(slices.Clone(bodies), "more")
	}
}

func refusedUntouched(t *testing.T, dir string, img image, culprit string) error {
	t.Helper()
	img.write(t, dir)
	_, err := Open(dir, Options{})
	require.ErrorContains(t, err, filepath.Join(dir, culprit))
	require.Equal(t, img, readImage(t, dir))
	return err
}

func TestALogCutAtAnyByteOpensWithEveryWholeRecord(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		bodies := rapid.SliceOfN(rapid.StringN(0, 200, -1), 1, 12).Draw(t, "bodies")
		img, ends := build(t, dir, Options{SegmentBytes: rapid.Int64Range(100, 4000).Draw(t, "segment")}, bodies...)
		last := slices.Max(img.segments())
		lost := rapid.IntRange(0, len(img[last])).Draw(t, "lost")
		// A file system may also keep the length and lose the content.
		zeros := make([]byte, rapid.SampledFrom([]int{0, 0, 4096}).Draw(t, "zeros"))
		img.with(last, slices.Concat(img[last][:len(img[last])-lost], zeros)).write(t, dir)

		whole, _ := slices.BinarySearch(ends, slices.Max(ends)-lost+1)
		opensWith(t, dir, bodies[:whole])
	})
}

func TestEveryCutOfTheLastRecordIsRecovered(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	img, ends := build(t, dir, Options{}, "first", "second")
	for size := ends[0]; size < ends[1]; size++ {
		img.with(firstSegment, img[firstSegment][:size]).write(t, dir)
		opensWith(t, dir, []string{"first"})
	}
}

func TestAChangeToAnyByteBeforeTheTailIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	img, ends := build(t, dir, Options{}, "first", "second")
	for name, size := range map[string]int{firstSegment: ends[0], "state": len(img["state"]) - 1} {
		for at := range size {
			data := slices.Clone(img[name])
			data[at] ^= 0x10
			assert.ErrorIs(t, refusedUntouched(t, dir, img.with(name, data), name), ErrDamaged, "byte %d", at)
		}
	}
}

func TestAShortOrMissingSegmentIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	img, _ := build(t, dir, Options{SegmentBytes: 1}, "first", "second", "third")
	assert.ErrorIs(t, refusedUntouched(t, dir, img.with(firstSegment, img[firstSegment][:50]), firstSegment), ErrDamaged)
	delete(img, img.segments()[1])
	assert.ErrorIs(t, refusedUntouched(t, dir, img, firstSegment), ErrDamaged)
}

func TestAnUnknownFormatIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	img, _ := build(t, dir, Options{}, "first")
	assert.ErrorContains(t, refusedUntouched(t, dir, img.with("format", []byte("mockbroker store 3\n")), "format"), "format 3")
	assert.ErrorIs(t, refusedUntouched(t, dir, img.with("format", []byte("something else")), "format"), ErrDamaged)
	delete(img, "format")
	assert.ErrorContains(t, refusedUntouched(t, dir, img, "format"), "missing")
}

func TestATornLineOfStateIsCut(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	img, _ := build(t, dir, Options{})
	img.with("state", img["state"][:len(img["state"])-3]).write(t, dir)
	for _, want := range []map[string]string{{"a": "1"}, {"a": "1", "c": "3"}} {
		s, err := Open(dir, Options{})
		require.NoError(t, err)
		assert.Equal(t, want, s.State.Table("t"))
		require.NoError(t, s.State.Set("t", "c", "3"))
		require.NoError(t, s.Close())
	}
}

// Whatever the files hold, the store is either refused and untouched, or opens with a prefix of what was written.
func FuzzRecovery(f *testing.F) {
	written := []string{"first", "", "third"}
	img, ends := build(f, f.TempDir(), Options{}, written...)
	log, state := img[firstSegment], img["state"]
	f.Add(log, state)
	f.Add(log[:ends[1]+40], state[:30])
	f.Add(slices.Concat(log[:ends[0]], log), slices.Concat(state, state))
	f.Add(log[ends[0]:], []byte("00000000 \n"))
	f.Fuzz(func(t *testing.T, log, state []byte) {
		dir, img := t.TempDir(), img.with(firstSegment, append([]byte{}, log...)).with("state", append([]byte{}, state...))
		img.write(t, dir)
		s, err := Open(dir, Options{})
		if err != nil {
			require.ErrorIs(t, err, ErrDamaged)
			require.Equal(t, img, readImage(t, dir))
			return
		}
		_, end := s.Range(orders)
		require.NoError(t, s.Close())
		opensWith(t, dir, written[:end])
	})
}
