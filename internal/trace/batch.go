package trace

import (
	"maps"
	"slices"
	"strings"
)

const (
	maxBodyBytes = 128 << 10
	// maxKeyBytes leaves room, within the limit on properties, for those that the broker adds.
	maxKeyBytes = 30 << 10
)

// A batch is one trace message in the making. Its keys let the broker find it by any id or key that it mentions.
type batch struct {
	body     []byte
	keys     map[string]struct{}
	keyBytes int
}

func (b *batch) fits(r record) bool {
	size := len(r.id) + 1
	for _, key := range r.keys {
		size += len(key) + 1
	}
	return len(b.body) < maxBodyBytes && b.keyBytes+size <= maxKeyBytes
}

func (b *batch) add(r record) {
	b.body = r.appendTo(b.body)
	b.index(r.id)
	for _, key := range r.keys {
		b.index(key)
	}
}

// index leaves out a key only if one message has more than any batch can hold.
func (b *batch) index(key string) {
	key = plain(key)
	if _, known := b.keys[key]; !known && key != "" && b.keyBytes+len(key) < maxKeyBytes {
		b.keys[strings.Clone(key)] = struct{}{} // a received key would pin its whole pull's text
		b.keyBytes += len(key) + 1
	}
}

func (b *batch) keyText() string { return strings.Join(slices.Sorted(maps.Keys(b.keys)), " ") }
