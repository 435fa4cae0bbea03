// Package mockbroker runs a RocketMQ cluster inside a Go process, for tests and local development.
//
// Its name servers and brokers speak the remoting protocol as RocketMQ 4.9.7 or 5.5.1 does, so any client of that
// protocol works with them. They do not serve gRPC. They listen on real sockets. With [Options.InMemory] they use none,
// and work inside a [testing/synctest] bubble, where [time.Sleep] moves the time of the cluster and of its clients.
// Messages go to a commit log on disk.
//
// [Run] starts a cluster for one test in a few milliseconds, and [Cluster.Config] connects a client to it. The test can then
//
//   - look inside: [Cluster.Messages], [Cluster.Scheduled], [Cluster.DeadLetters], [Cluster.Committed], [Cluster.Locks];
//   - skip ahead: [Cluster.Advance];
//   - break things: [Server.Stop], [Server.DropConnections], [Server.Inject], [Cluster.Failover].
//
// The mock of 5.x also serves POP, as RocketMQ's default engine does, and recall.
//
// "Real time" here is what [time.Now] gives, so inside a bubble it is the bubble's time.
//
// Give topics and groups their full names here. With a namespace, that is "namespace%name".
//
// The mock is not for production: it never syncs its files, and its replicas share their master's disk.
package mockbroker
