package remoting

// A Command is one frame: a request or its response.
type Command struct {
	Code   int32 // the request code, or a response's status
	Fields Fields
	Remark string
	Body   []byte

	// Encoding picks the header's form. The default is Binary. A code that needs more than 16 bits is sent as JSON
	// regardless.
	Encoding Encoding
	// Language names the sender's client library as RocketMQ does, such as "JAVA". Empty is sent as "GO".
	Language string
	// Version is the sender's position in RocketMQ's list of releases. Zero is sent as 479, which is 5.3.3.
	Version int

	// Opaque pairs a response with its request. A Conn chooses it for what it sends.
	Opaque int32
	// Response marks a response, and Oneway marks a request that gets none. A Conn sets both for what it sends. Of its
	// methods that send a request, only CallWithin reads Oneway.
	Response, Oneway bool
}

// Encoding is the form of a frame's header. Every RocketMQ server reads both.
type Encoding uint8

// These are the encodings of a header.
const (
	Binary Encoding = iota
	JSON
)

// A Field is one named value of a header.
type Field struct{ Key, Value string }

// Fields are the request-specific values of a header, which RocketMQ calls extFields. A binary header leaves out a
// field whose value is empty.
type Fields []Field

// Get returns the value for key, or "" if there is none. Of two fields with one key, the later counts.
func (f Fields) Get(key string) string {
	for i := len(f) - 1; i >= 0; i-- {
		if f[i].Key == key {
			return f[i].Value
		}
	}
	return ""
}
