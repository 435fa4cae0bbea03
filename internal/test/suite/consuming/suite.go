// Package consuming holds the consumer's test bodies, which run on the mock and on real RocketMQ alike.
package consuming

import (
	"testing"

	"github.com/rocketmq/rocketmq/internal/test/harness"
)

// Run runs every body as a parallel subtest, on the harness that newHarness returns for it. Its cluster needs two brokers.
// Broadcasting consumers keep their offset files under the home folder.
func Run(t *testing.T, newHarness func(testing.TB) *harness.Harness) {
	for name, body := range map[string]harness.Body{
		"push delivers every field once and commits":              pushDeliversAndCommits,
		"a backlog is drained once":                               backlogIsDrainedOnce,
		"with ReuseMessages, each handler sees its own message":   reusedMessagesStayApart,
		"batches are of one queue and ascend":                     batchesAscend,
		"packed bodies arrive as they were sent":                  packedBodiesArrive,
		"a body that cannot be unpacked is dead-lettered":         damagedBodyIsDeadLettered,
		"a message over MaxFrameBytes stops only its queue":       tooLargeMessageStopsOnlyItsQueue,
		"tags are checked again by the client":                    tagsAreCheckedAgain,
		"SQL filters at the broker":                               sqlFilters,
		"a member's own filter counts, and a difference is told":  ownFilterCounts,
		"topics come and go while running":                        topicsComeAndGo,
		"a member with many topics reads one more at once":        oneMoreTopicIsRead,
		"a topic that appears later is read from its start":       lateTopicIsRead,
		"the offset waits for the slowest message":                offsetWaitsForSlowest,
		"Latest skips a young topic's messages":                   latestSkipsYoungMessages,
		"Latest holds for members that subscribe later":           latestHoldsForLaterMembers,
		"the start is stored before anything arrives":             startIsStored,
		"a cancelled first Start stores all offsets or none":      cancelledStartStoresAllOffsetsOrNone,
		"a time or an offset can be the start":                    startAtTimeOrOffset,
		"queues added later start at their first message":         addedQueuesStartAtFirst,
		"an offset beyond the end is corrected and reported":      offsetBeyondEndIsCorrected,
		"a topic that is made again is read from its start":       func(t *testing.T, h *harness.Harness) { remadeTopicIsRead(t, h, 5) },
		"a topic that is made again and refilled is read too":     func(t *testing.T, h *harness.Harness) { remadeTopicIsRead(t, h, 25) },
		"a late handler does not set the offset back":             lateHandlerLeavesTheOffset,
		"retries end in the dead-letter queue":                    retriesEndInDeadLetters,
		"a Failure picks the delay or dead-letters":               failurePicksTheWay,
		"a batch can fail in part":                                batchFailsInPart,
		"a BatchFailure gives each message its own outcome":       batchFailureGivesEachItsOutcome,
		"a dead letter says why, and after how many attempts":     deadLetterSaysWhy,
		"a dead letter's reason is neither forged nor stale":      reasonIsNeitherForgedNorStale,
		"a reader of dead letters sees the reason each time":      readerOfDeadLettersSeesTheReasonAtEachAttempt,
		"full properties do without a reason and a timer":         fullPropertiesDoWithoutReasonAndTimer,
		"a Backoff is kept to the second on 5.x":                  backoffIsKeptToTheSecond,
		"a Backoff beyond the timer's reach gets a level":         backoffBeyondTheTimerGetsALevel,
		"an unfinished message is sent back at no cost":           unfinishedMessageIsSentBack,
		"retries in a namespace return to their own handlers":     retriesKeepTheirTopic,
		"a retry with no handler is sent back":                    strayRetryIsSentBack,
		"a refused send-back becomes a copy on another broker":    refusedSendBackBecomesCopy,
		"a copy is dead-lettered at the same attempt":             copyIsDeadLetteredAtTheSameAttempt,
		"a copy is no transaction and has no timer":               copyIsNoTransactionAndHasNoTimer,
		"a compacted topic's own message is retried":              compactedMessageIsRetried,
		"a retry returns to the topic that was read":              retryReturnsToTheTopicThatWasRead,
		"a Java member's retry of a dead letter is handled":       javasRetryOfADeadLetterIsHandled,
		"a group with no retry queues keeps the message":          groupWithoutRetryQueuesKeepsTheMessage,
		"a group that lost its retry queues still retries":        groupThatLostItsRetryQueuesStillRetries,
		"a group that may not broadcast is stopped":               forbiddenBroadcastIsStopped,
		"a topic that is forbidden to the group is stopped":       forbiddenTopicIsStopped,
		"an orderly failure is retried in place":                  orderlyRetriesInPlace,
		"an orderly queue goes on after its dead letter":          orderlyDeadLetters,
		"an orderly queue is locked until Close":                  orderlyLocksUntilClose,
		"a blocked key holds up only itself, under the lock":      blockedKeyHoldsUpOnlyItself,
		"a member that is listed again leaves no queue unread":    staleListingIsCovered,
		"concurrent members restart with no repeat":               func(t *testing.T, h *harness.Harness) { rollingRestart(t, h, false) },
		"orderly members restart with no repeat and no overlap":   func(t *testing.T, h *harness.Harness) { rollingRestart(t, h, true) },
		"every broadcast member gets everything, and resumes":     func(t *testing.T, h *harness.Harness) { broadcastResumes(t, h, false) },
		"orderly broadcast members each get everything, in order": func(t *testing.T, h *harness.Harness) { broadcastResumes(t, h, true) },
		"a broadcast failure is retried, reported and skipped":    broadcastSkips,
		"a broadcast member is ready when Start returns":          broadcastIsReady,
		"each Poll commits the one before":                        pollCommitsThePrevious,
		"Commit marks exactly its messages":                       commitMarksExactly,
		"pull members share the queues":                           pullMembersShare,
		"pull members broadcast":                                  pullMembersBroadcast,
		"SendBack retries and then dead-letters":                  sendBackRetries,
		"assigned queues are read and sought":                     assignAndSeek,
		"an operator's reset wins over running handlers":          resetWins,
		"the broker is told of offsets and state":                 brokerIsTold,
		"the broker can have a message handled directly":          directConsumption,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			body(t, newHarness(t))
		})
	}
}
