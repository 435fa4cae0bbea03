// Package remoting speaks the framing of Apache RocketMQ's remoting protocol. It knows nothing of topics: use it for a
// request that the other packages lack.
//
// [Dial] returns a [Conn], which carries many calls at once, sends one-way requests and serves those of the peer.
// A Conn that has ended stays so; its owner watches [Conn.Done] and dials again. An error that matches [ErrNotSent]
// means that the request can be repeated without being run twice.
//
// # Limits
//
// A frame over [Options].MaxFrameBytes, a JSON header nested deeper than 100, or any other malformed frame ends the
// connection and fails its calls. [Options].SkipLargeResponses makes an exception. A claimed length alone allocates at
// most 1 MiB.
//
// Up to 4 MiB of small requests are queued for writing. Requests of 4 KiB or more have 512 KiB of their own, and a
// larger one goes alone. Further callers wait.
//
// While more than 4 MiB of replies wait for the peer to read them, its requests are held back from the [Handler]. The
// connection ends when 64 MiB of requests are held, or when replies made outside the Handler and [Conn.WhenWritable]
// pile up to 1 GiB.
package remoting
