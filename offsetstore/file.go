package offsetstore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/gofrs/flock"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// FileOptions place a LocalFile at Dir/ClientID/Group/offsets.json.
type FileOptions struct {
	// Dir is the top folder. The default is .rocketmq_offsets in the user's home folder, as in Java.
	Dir string
	// ClientID names a folder in Dir. The default is hostname@DEFAULT. To take over from a Java consumer, give its id,
	// which is ip@DEFAULT.
	ClientID string
	// Group is the consumer's group, and is required.
	Group string
	// Namespace must equal the consumer's Config.Namespace. The group's folder is then named "namespace%group". The
	// default is no namespace.
	Namespace string
}

// LocalFile keeps offsets in the format of Java's LocalFileOffsetStore, so either can resume from the other's file.
// Each Save is atomic and synced, and leaves the state before it in offsets.json.bak.
type LocalFile struct {
	path string
	ns   protocol.Namespace

	mu      sync.Mutex
	lock    *flock.Flock // nil once closed
	offsets table
}

// OpenLocalFile reads the file, and locks it until Close. The lock keeps out other users of this library, but not Java.
// If the file is missing or damaged, it reads offsets.json.bak. If one is damaged and neither can be read, the error
// names the file, and nothing is overwritten.
func OpenLocalFile(opts FileOptions) (*LocalFile, error) {
	dir, err := opts.folder()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("rocketmq: make the folder for offsets: %w", err)
	}
	f := &LocalFile{path: filepath.Join(dir, "offsets.json"), ns: protocol.Namespace(opts.Namespace)}
	f.lock = flock.New(f.path + ".lock")
	switch locked, err := f.lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("rocketmq: lock offset file %s: %w", f.path, err)
	case !locked:
		return nil, fmt.Errorf("%w: another consumer is using offset file %s; give each on this host its own Instance",
			rocketmq.ErrInvalid, f.path)
	}
	if f.offsets, err = readWithBackup(f.path); err != nil {
		return nil, errors.Join(err, f.lock.Close())
	}
	return f, nil
}

func (o FileOptions) folder() (string, error) {
	ns := protocol.Namespace(o.Namespace)
	if err := ns.CheckGroup("FileOptions.Group", o.Group); err != nil {
		return "", err
	}
	if o.ClientID == "" {
		host, err := os.Hostname()
		if err != nil {
			return "", fmt.Errorf("rocketmq: FileOptions.ClientID is empty: %w", err)
		}
		o.ClientID = host + "@DEFAULT"
	}
	if strings.ContainsAny(o.ClientID, "/\\\x00") || o.ClientID == "." || !filepath.IsLocal(o.ClientID) {
		return "", fmt.Errorf("%w: client id %q must be usable as one folder's name; check Instance", rocketmq.ErrInvalid, o.ClientID)
	}
	if o.Dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("rocketmq: no folder for offsets; open a LocalFile with FileOptions.Dir: %w", err)
		}
		o.Dir = filepath.Join(home, ".rocketmq_offsets")
	}
	return filepath.Abs(filepath.Join(o.Dir, o.ClientID, ns.Wrap(o.Group)))
}

func readWithBackup(path string) (table, error) {
	offsets, err := readTable(path)
	missing := errors.Is(err, fs.ErrNotExist)
	if !missing && !errors.Is(err, errDamaged) {
		return offsets, err
	}
	offsets, backupErr := readTable(path + ".bak")
	switch {
	case backupErr == nil:
		return offsets, nil
	case missing && errors.Is(backupErr, fs.ErrNotExist):
		return table{}, nil
	}
	return nil, fmt.Errorf("rocketmq: no readable offsets: %w; %w; repair one of the two, or delete both to start afresh", err, backupErr)
}

// Load returns the offset last saved for q.
func (f *LocalFile) Load(_ context.Context, q rocketmq.Queue) (offset int64, found bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lock == nil {
		return 0, false, rocketmq.ErrClosed
	}
	offset, found = f.offsets[f.ns.WrapQueue(q)]
	return offset, found, nil
}

// Save merges offsets into the file, and returns once that is on disk.
func (f *LocalFile) Save(_ context.Context, offsets map[rocketmq.Queue]int64) error {
	if err := checkOffsets(offsets); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lock == nil {
		return rocketmq.ErrClosed
	}
	merged := maps.Clone(f.offsets)
	for q, offset := range offsets {
		merged[f.ns.WrapQueue(q)] = offset
	}
	if maps.Equal(merged, f.offsets) {
		return nil
	}
	if err := f.write(merged); err != nil {
		return fmt.Errorf("rocketmq: save offsets in %s: %w", f.path, err)
	}
	f.offsets = merged
	return nil
}

func (f *LocalFile) write(offsets table) error {
	// The backup comes from memory, since the file may be damaged. It lacks no queue, or falling back to it would
	// restart that queue at its end.
	backup := maps.Clone(offsets)
	maps.Copy(backup, f.offsets)
	if err := replace(f.path+".bak", backup.encode()); err != nil {
		return err
	}
	if err := replace(f.path, offsets.encode()); err != nil {
		return err
	}
	if runtime.GOOS == "windows" { // which cannot sync a folder
		return nil
	}
	dir, err := os.Open(filepath.Dir(f.path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// replace leaves either the old content or the new, whenever the machine stops.
func replace(path string, content []byte) error {
	tmp, err := os.Create(path + ".tmp")
	if err != nil {
		return err
	}
	_, err = tmp.Write(content)
	if err = errors.Join(err, tmp.Sync(), tmp.Close()); err != nil {
		return err
	}
	return os.Rename(tmp.Name(), path)
}

// Close releases the lock. It may be repeated.
func (f *LocalFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lock == nil {
		return nil
	}
	lock := f.lock
	f.lock = nil
	return lock.Close()
}
