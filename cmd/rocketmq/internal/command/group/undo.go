package group

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/cmd/rocketmq/internal/cli"
)

// undoFormat is the version of the undo file. Later releases must go on reading it.
const undoFormat = 1

// asideSuffix ends the name of a file that --undo passes over. Only --undo-file reads it.
const asideSuffix = ".aside"

// An undoFile holds a group's offsets on one topic, from before a reset or a skip.
type undoFile struct {
	Format      int           `json:"format"`
	SavedAt     time.Time     `json:"saved_at"`
	NameServers []string      `json:"name_servers"`
	Namespace   string        `json:"namespace"`
	Group       string        `json:"group"`
	Topic       string        `json:"topic"`
	Offsets     []savedOffset `json:"offsets"`
}

type savedOffset struct {
	Broker string `json:"broker"`
	Queue  int    `json:"queue"`
	Offset *int64 `json:"offset"` // a pointer, so that a missing one is not taken for 0
}

func (f *undoFile) offsets() map[rocketmq.Queue]int64 {
	offsets := map[rocketmq.Queue]int64{}
	for _, saved := range f.Offsets {
		offsets[rocketmq.Queue{Topic: f.Topic, Broker: saved.Broker, ID: saved.Queue}] = *saved.Offset
	}
	return offsets
}

// An undoFolder holds the undo files of one group on one topic of one cluster. Each reset adds one, and none is overwritten.
type undoFolder struct {
	path string
	// about is a file with no time and no offsets.
	about undoFile
}

func newUndoFolder(app *cli.App, group, topic string) (undoFolder, error) {
	cfg, err := app.Config()
	if err != nil {
		return undoFolder{}, err
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return undoFolder{}, fmt.Errorf("find the folder for the old offsets: %w", err)
	}
	about := undoFile{Format: undoFormat, NameServers: slices.Sorted(slices.Values(cfg.NameServers)), Namespace: cfg.Namespace, Group: group, Topic: topic}
	// A hash, so that no name can lead out of the folder, or have a character that a file system refuses.
	name := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q", about.NameServers, about.Namespace, group, topic))
	return undoFolder{path: filepath.Join(home, ".rocketmq", "undo", fmt.Sprintf("%x", name[:8])), about: about}, nil
}

// newPath returns the name of a new file. The names sort by time.
func (d undoFolder) newPath() string {
	return filepath.Join(d.path, time.Now().UTC().Format("20060102T150405.000000Z")+".json")
}

// write replaces the file whole, or leaves it as it was.
func (d undoFolder) write(path string, offsets map[rocketmq.Queue]int64) error {
	file := d.about
	file.SavedAt = time.Now()
	file.Offsets = []savedOffset{}
	for q, offset := range offsets {
		file.Offsets = append(file.Offsets, savedOffset{Broker: q.Broker, Queue: q.ID, Offset: &offset})
	}
	slices.SortFunc(file.Offsets, func(a, b savedOffset) int {
		return cmp.Or(cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.Queue, b.Queue))
	})

	data, err := json.MarshalIndent(file, "", "  ")
	if err == nil {
		err = os.MkdirAll(d.path, 0o700)
	}
	if err == nil {
		err = os.WriteFile(path+".new", append(data, '\n'), 0o600)
	}
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		return fmt.Errorf("save the old offsets: %w", err)
	}
	return nil
}

// read reads the file at path, or the folder's newest if path is empty.
func (d undoFolder) read(path string) (*undoFile, error) {
	path, err := d.orNewest(path)
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file undoFile
	if err := json.Unmarshal([]byte(strings.TrimPrefix(string(data), "\ufeff")), &file); err != nil {
		return nil, fmt.Errorf("%s is not an undo file: %w", path, err)
	}
	if err := file.check(d.about); err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return &file, nil
}

func (d undoFolder) orNewest(path string) (string, error) {
	if path != "" {
		return path, nil
	}
	entries, err := os.ReadDir(d.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	for _, entry := range slices.Backward(entries) {
		if filepath.Ext(entry.Name()) == ".json" {
			return filepath.Join(d.path, entry.Name()), nil
		}
	}
	return "", fmt.Errorf("this host has saved no offsets of group %q on topic %q for these name servers; give --undo-file if you have the file",
		d.about.Group, d.about.Topic)
}

// check does not compare the name servers, because one cluster can be reached by several addresses.
func (f *undoFile) check(want undoFile) error {
	switch {
	case f.Format != undoFormat:
		return fmt.Errorf("has the format %d, and this release reads %d", f.Format, undoFormat)
	case f.Group != want.Group || f.Topic != want.Topic || f.Namespace != want.Namespace:
		return fmt.Errorf("is of group %q on topic %q, in namespace %q", f.Group, f.Topic, f.Namespace)
	case len(f.Offsets) == 0:
		return errors.New("has no offsets, because the group had none on this topic")
	case slices.ContainsFunc(f.Offsets, func(s savedOffset) bool { return s.Offset == nil || *s.Offset < 0 }):
		return errors.New("has a queue with no offset")
	}
	return nil
}
