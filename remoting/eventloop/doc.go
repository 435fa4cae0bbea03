// Package eventloop reads remoting connections on a gnet event loop, in place of a goroutine for each. [Transport] is
// an optional transport for clients, and [Listen] starts a server.
//
// Writes go straight to the socket from the goroutine that makes them, so the loop buffers no output. TLS connections,
// and all connections on Windows, are read by goroutines.
//
// Linking gnet affects the whole process, so no client package of this module imports it:
//
//   - gnet and its dependency github.com/panjf2000/ants each start two goroutines that never end.
//   - gnet panics at start if GNET_LOGGING_LEVEL is not a number.
//   - Starting a loop points gnet's process-wide logger at [log/slog].
//
// gnet also closes the default pool of ants, but this package opens it again, so ants.Submit works. If the init of an
// earlier package has submitted a task, the pool opens when that task ends. The program's start waits up to 1 s for that.
package eventloop
