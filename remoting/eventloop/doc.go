// Package eventloop reads remoting connections on a gnet event loop, in place of a goroutine for each. [Transport] is
// an optional transport for clients, and [Listen] starts a server.
//
// Writes go straight to the socket from the goroutine that makes them, so the loop buffers no output. TLS connections,
// and all connections on Windows, are read by goroutines.
//
// Linking gnet affects the whole process. It closes the default pool of github.com/panjf2000/ants, starts two
// goroutines that never end, and panics at start if GNET_LOGGING_LEVEL is not a number. Starting a loop also points
// gnet's process-wide logger at [log/slog]. No client package of this module imports it.
package eventloop
