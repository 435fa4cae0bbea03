package protocol

import "strings"

// A Slab is the memory that the decoded messages of one answer lie in, apart from their bodies and their text.
// The zero value works. Each call of Decode overwrites the messages of the call before it.
type Slab struct {
	messages []Pulled
	keys     []string
	// maps are all that were made for Properties, and the first usedMaps of them are in use. They are listed here,
	// because a handler may put a map of its own into its message.
	maps     []map[string]string
	usedMaps int
}

// reset makes room for count messages. It lets go of memory that is far too large, since a consumer's budget counts
// only the messages.
func (s *Slab) reset(count int) {
	if cap(s.messages) < count || cap(s.messages) > 2*count {
		*s = Slab{messages: make([]Pulled, 0, count)}
		return
	}
	clear(s.messages)
	clear(s.keys)
	for _, m := range s.maps[:s.usedMaps] {
		clear(m)
	}
	s.messages = s.messages[:0]
	s.keys = s.keys[:0]
	s.usedMaps = 0
}

// nextMessage adds a zero message. The pointer is valid until the next call.
func (s *Slab) nextMessage() *Pulled {
	n := len(s.messages)
	if n < cap(s.messages) {
		s.messages = s.messages[:n+1] // reset has cleared it
	} else {
		s.messages = append(s.messages, Pulled{})
	}
	return &s.messages[n]
}

// nextMap returns an empty map for a message's Properties.
func (s *Slab) nextMap() map[string]string {
	if s.usedMaps == len(s.maps) {
		if s.maps == nil {
			s.maps = make([]map[string]string, 0, cap(s.messages)) // the other messages likely need one too
		}
		s.maps = append(s.maps, map[string]string{})
	}
	s.usedMaps++
	return s.maps[s.usedMaps-1]
}

// splitKeys returns the Keys of a message, given the text of that property.
func (s *Slab) splitKeys(text string) []string {
	if s.keys == nil {
		s.keys = make([]string, 0, cap(s.messages)*min(1+strings.Count(text, " "), 8)) // the others are likely alike
	}
	start := len(s.keys)
	for key := range strings.SplitSeq(text, " ") {
		if key != "" {
			s.keys = append(s.keys, key)
		}
	}
	return s.keys[start:len(s.keys):len(s.keys)]
}

// Overwrite puts text in place of the content of every message, so that whoever still reads one notices.
func (s *Slab) Overwrite(text string) {
	for i := range s.keys {
		s.keys[i] = text
	}
	for _, m := range s.maps[:s.usedMaps] {
		for name := range m {
			m[name] = text
		}
	}
	for i := range s.messages {
		m := &s.messages[i]
		*m = Pulled{}
		m.Topic = text
		m.ID = text
		m.Body = []byte(text)
		m.Offset = -1
	}
}
