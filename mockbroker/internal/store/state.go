package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"sync"
)

// State is the store's named tables of text: everything that cannot be rebuilt from the log.
// Each change is one line of a journal, written before the call returns.
type State struct {
	mu     sync.Mutex
	path   string
	file   *os.File
	size   int64
	lines  int
	tables map[string]map[string]string
}

// staleLines is how many superseded lines the journal may hold, beyond one for each live line.
const staleLines = 10_000

// A change is a table, a key and a value. An empty value deletes the key.
type change [3]string

func (c change) appendLine(b []byte) []byte {
	text, _ := json.Marshal(c) // strings always encode
	return fmt.Appendf(b, "%08x %s\n", checksum(text), text)
}

// load reads the journal, ignoring an unfinished last line. It changes no file.
func (s *State) load() error {
	s.tables = map[string]map[string]string{}
	data, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		sum, text, _ := bytes.Cut(line[:len(line)-1], []byte(" "))
		if string(sum) != fmt.Sprintf("%08x", checksum(text)) {
			return damaged(s.path, s.size, errChecksum)
		}
		var c change
		if err := json.Unmarshal(text, &c); err != nil {
			return damaged(s.path, s.size, err)
		}
		s.apply(c)
		s.size += int64(len(line))
	}
	return nil
}

// open makes the loaded journal writable.
func (s *State) open() (err error) {
	if s.file, err = os.OpenFile(s.path, os.O_WRONLY|os.O_CREATE, fileMode); err != nil {
		return err
	}
	return s.file.Truncate(s.size)
}

func (s *State) apply(c change) {
	table, key, value := c[0], c[1], c[2]
	s.lines++
	if value == "" {
		delete(s.tables[table], key)
		return
	}
	if s.tables[table] == nil {
		s.tables[table] = map[string]string{}
	}
	s.tables[table][key] = value
}

// Get returns the value of key, or "" if it has none.
func (s *State) Get(table, key string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tables[table][key]
}

// Table returns a copy of a table.
func (s *State) Table(table string) map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.tables[table])
}

// Set stores a value. An empty one deletes the key.
func (s *State) Set(table, key, value string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tables[table][key] == value {
		return nil
	}
	c := change{table, key, value}
	line := c.appendLine(nil)
	if _, err := s.file.WriteAt(line, s.size); err != nil {
		return err
	}
	s.size += int64(len(line))
	s.apply(c)
	live := 0
	for _, t := range s.tables {
		live += len(t)
	}
	if s.lines > 2*live+staleLines {
		return s.compact(live)
	}
	return nil
}

func (s *State) compact(live int) error {
	var data []byte
	for table, t := range s.tables {
		for key, value := range t {
			data = change{table, key, value}.appendLine(data)
		}
	}
	// Windows cannot replace an open file.
	if err := s.file.Close(); err != nil {
		return err
	}
	err := replaceFile(s.path, data)
	if err == nil {
		s.size, s.lines = int64(len(data)), live
	}
	return errors.Join(err, s.open())
}

func (s *State) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}

// replaceFile writes a file so that a killed process leaves the old content or the new.
func replaceFile(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, fileMode); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
