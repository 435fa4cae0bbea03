package offsetstore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/test/testrun"
)

func TestMain(m *testing.M) { testrun.Main(m) }

type offsets = map[rocketmq.Queue]int64

var (
	q0 = rocketmq.Queue{Topic: "T", Broker: "a", ID: 0}
	q1 = rocketmq.Queue{Topic: "T", Broker: "a", ID: 1}
)

const clean = `{"offsetTable":{{"brokerName":"a","queueId":0,"topic":"T"}:12,{"brokerName":"a","queueId":1,"topic":"T"}:7}}`

// folder holds the given files where FileOptions point.
type folder struct {
	FileOptions
	path string
}

func newFolder(t *testing.T, files map[string]string) folder {
	f := folder{FileOptions: FileOptions{Dir: t.TempDir(), ClientID: "host@DEFAULT", Group: "G"}}
	f.path = filepath.Join(f.Dir, f.ClientID, f.Group, "offsets.json")
	require.NoError(t, os.MkdirAll(filepath.Dir(f.path), 0o755))
	for suffix, content := range files {
		require.NoError(t, os.WriteFile(f.path+suffix, []byte(content), 0o644))
	}
	return f
}

func (f folder) open(t *testing.T) *LocalFile {
	t.Helper()
	file, err := OpenLocalFile(f.FileOptions)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	return file
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func loaded(t *testing.T, s Store) offsets {
	got := offsets{}
	for _, q := range []rocketmq.Queue{q0, q1} {
		offset, found, err := s.Load(t.Context(), q)
		require.NoError(t, err)
		if found {
			got[q] = offset
		}
	}
	return got
}

func TestSaveMergesAndMayMoveBack(t *testing.T) {
	for _, s := range []Store{NewMemory(), newFolder(t, nil).open(t)} {
		require.Empty(t, loaded(t, s))
		require.NoError(t, s.Save(t.Context(), offsets{q0: 5, q1: 9}))
		require.NoError(t, s.Save(t.Context(), offsets{q0: 0}))
		require.ErrorIs(t, s.Save(t.Context(), offsets{q0: 1, q1: -1}), rocketmq.ErrInvalid)
		require.ErrorIs(t, s.Save(t.Context(), offsets{{Topic: "T"}: 1}), rocketmq.ErrInvalid)
		require.Equal(t, offsets{q0: 0, q1: 9}, loaded(t, s))
	}
}

func TestAFileOfTheFirstReleaseOpens(t *testing.T) {
	kept := read(t, "testdata/v1/offsets.json")
	f := newFolder(t, map[string]string{"": kept})
	file := f.open(t)
	require.Equal(t, offsets{q0: 12, q1: 7}, loaded(t, file))
	offset, _, err := file.Load(t.Context(), rocketmq.Queue{Topic: "shop%T", Broker: "b", ID: 10})
	require.NoError(t, err)
	require.Equal(t, int64(1<<53+1), offset)

	require.NoError(t, file.Save(t.Context(), offsets{q0: 13}))
	require.Equal(t, strings.Replace(kept, ":12", ":13", 1), read(t, f.path))
	require.Equal(t, kept, read(t, f.path+".bak"))
}

func TestOtherSpacingAndLineEndsReadTheSame(t *testing.T) {
	spread := func(gap string) string {
		return strings.NewReplacer("{", gap+"{"+gap, "}", gap+"}"+gap, ",", gap+","+gap, ":", gap+":"+gap).Replace(clean)
	}
	for _, content := range []string{spread(" "), spread("\n\t"), spread("\r\n"), spread("\r"), "\ufeff" + clean} {
		require.Equal(t, offsets{q0: 12, q1: 7}, loaded(t, newFolder(t, map[string]string{"": content}).open(t)), content)
	}
}

func damaged() []string {
	change := func(from, to string) string { return strings.Replace(clean, from, to, 1) }
	list := []string{
		"{}", "null", "\x00\x00\x00\x00", clean + clean, clean + "x", strings.Repeat("[", 1000),
		change("offsetTable", "offsetTabel"), change("queueId", "queue"), change("topic", "t"), change(`"queueId":1`, `"queueId": 0`),
		change(":12", ":null"), change(":12", ":-1"), change(":12", ":1.5"), change(":12", ":99999999999999999999"),
	}
	for cut := range clean {
		list = append(list, clean[:cut])
	}
	return list
}

func TestADamagedFileFallsBackToItsBackup(t *testing.T) {
	f := newFolder(t, map[string]string{".bak": strings.Replace(clean, "12", "11", 1)})
	check := func(content string) {
		file := f.open(t)
		require.Equal(t, offsets{q0: 11, q1: 7}, loaded(t, file), content)
		require.NoError(t, file.Close())
	}
	check("missing")
	for _, content := range damaged() {
		require.NoError(t, os.WriteFile(f.path, []byte(content), 0o644))
		check(content)
	}
	require.NoError(t, f.open(t).Save(t.Context(), offsets{q0: 20}))
	require.Contains(t, read(t, f.path+".bak"), ":11", "the damage must not reach the backup")
}

func TestTheBackupLacksNoQueue(t *testing.T) {
	f := newFolder(t, nil)
	file := f.open(t)
	require.NoError(t, file.Save(t.Context(), offsets{q0: 3}))
	require.NoError(t, file.Save(t.Context(), offsets{q0: 4, q1: 8}))
	require.NoError(t, file.Close())
	require.NoError(t, os.Truncate(f.path, 0))
	require.Equal(t, offsets{q0: 3, q1: 8}, loaded(t, f.open(t)))
}

func TestWithNoReadableCopyTheFileIsNamedAndKept(t *testing.T) {
	for _, files := range []map[string]string{{"": ""}, {"": clean[:40]}, {".bak": clean[:40]}, {"": "x", ".bak": "y"}} {
		f := newFolder(t, files)
		for range 2 { // a failure leaves no lock behind
			_, err := OpenLocalFile(f.FileOptions)
			require.ErrorContains(t, err, f.path)
			require.ErrorContains(t, err, "is damaged")
		}
		for suffix, content := range files {
			require.Equal(t, content, read(t, f.path+suffix))
		}
	}
}

func TestAnEmptyFileIsCalledEmpty(t *testing.T) {
	for _, content := range []string{"", " \r\n", "\ufeff"} {
		_, err := OpenLocalFile(newFolder(t, map[string]string{"": content}).FileOptions)
		require.ErrorContains(t, err, "it is empty")
	}
}

func TestAnOversizedFileIsRefused(t *testing.T) {
	f := newFolder(t, map[string]string{"": clean})
	require.NoError(t, os.Truncate(f.path, maxFileBytes+1))
	_, err := OpenLocalFile(f.FileOptions)
	require.ErrorIs(t, err, rocketmq.ErrTooLarge)
}

func TestAFailedSaveChangesNothingAndCanBeRepeated(t *testing.T) {
	f := newFolder(t, map[string]string{"": clean})
	file := f.open(t)
	require.NoError(t, os.Mkdir(f.path+".tmp", 0o755))
	require.ErrorContains(t, file.Save(t.Context(), offsets{q0: 13}), f.path+".tmp")
	require.Equal(t, clean, read(t, f.path))
	require.NoError(t, os.Remove(f.path+".tmp"))
	require.NoError(t, file.Save(t.Context(), offsets{q0: 13}))
	require.Contains(t, read(t, f.path), ":13")
}

func TestASecondUserIsToldToSetInstance(t *testing.T) {
	f := newFolder(t, nil)
	first := f.open(t)
	_, err := OpenLocalFile(f.FileOptions)
	require.ErrorContains(t, err, "Instance")
	require.NoError(t, first.Close())
	require.ErrorIs(t, first.Save(t.Context(), offsets{q0: 1}), rocketmq.ErrClosed)
	f.open(t)
}

func TestNoNameLeadsOutOfTheFolder(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "one", "two")
	for _, name := range []string{"..", ".", "../x", "h@/../../x", `..\x`, filepath.Join(root, "x"), "a\x00"} {
		for _, opts := range []FileOptions{{ClientID: name, Group: "G"}, {Group: name}, {Group: "G", Namespace: name}} {
			opts.Dir = dir
			_, err := OpenLocalFile(opts)
			require.ErrorIs(t, err, rocketmq.ErrInvalid, "%+v", opts)
		}
	}
	made, err := os.ReadDir(root)
	require.NoError(t, err)
	require.Empty(t, made)
}

func TestTheDefaultPlaceIsJavasWithTheNamespace(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	host, err := os.Hostname()
	require.NoError(t, err)
	file := folder{FileOptions: FileOptions{Group: "G", Namespace: "shop"}}.open(t)
	require.NoError(t, file.Save(t.Context(), offsets{q0: 1}))
	require.Equal(t, offsets{q0: 1}, loaded(t, file))
	require.Contains(t, read(t, filepath.Join(home, ".rocketmq_offsets", host+"@DEFAULT", "shop%G", "offsets.json")), `"topic":"shop%T"`)
}

func FuzzOffsetFile(f *testing.F) {
	f.Add([]byte(clean))
	for _, content := range damaged()[:14] {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if first, err := decodeTable(data); err == nil {
			second, err := decodeTable(first.encode())
			require.NoError(t, err)
			require.Equal(t, first, second)
		}
	})
}
