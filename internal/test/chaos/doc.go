// Package chaos runs producers and consumers in every mode while connections, servers and consumer processes fail, and
// then checks the recorded history against the library's guarantees. See docs/guarantees.md.
//
// Faults come in bursts, within which they overlap. After each burst the run waits until every queue has moved, so that
// a later fault can neither excuse a stall nor cure it. A seed fixes the faults and their times, but not the scheduling.
//
// The run also samples the committed offsets on each broker's master. One may go back, as on a new master, and the run
// then waits until it is as high as it ever was. One topic falls quiet before such faults, so that new
// messages cannot be what raised its offsets.
//
// Some bursts have lasting faults instead, on one broker and on one topic or queue. Those end only once every other
// queue has moved.
//
// With [Options.ByKey] the consumers have an OrderKey. Slow keys then fall behind the others of their queue, so that a
// crash leaves gaps, and a drain has to catch up.
//
// With [Options.Pop] the consumers pop. The brokers then move the offsets, and a message that nobody has acknowledged
// has to come again after its invisible time.
//
// Consumers are child processes of the same program, whose main or TestMain must call [ServeMember] first.
package chaos
