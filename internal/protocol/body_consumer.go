package protocol

import (
	"fmt"
	"strconv"
)

// ReqAllOffsets asks a broker for every offset of every group, as its replicas do.
const ReqAllOffsets = 43

// AllOffsets answers ReqAllOffsets. Its keys are topic@group, and then queue ids.
type AllOffsets struct {
	Offsets map[string]map[string]int64 `json:"offsetTable"`
}

// Has reports whether the group has an offset for q.
func (a AllOffsets) Has(group string, q MessageQueue) bool {
	_, found := a.Offsets[q.Topic+"@"+group][strconv.Itoa(q.ID)]
	return found
}

// DecodeResetOffsets reads the body of ReqResetClientOffset: an OffsetTable, or the list that a reset by the C++
// client makes the broker send.
func DecodeResetOffsets(body []byte) (QueueMap[int64], error) {
	table, tableErr := Unmarshal[OffsetTable](body)
	if tableErr == nil {
		return table.Offsets, nil
	}
	list, err := Unmarshal[struct {
		Entries []struct {
			Broker string `json:"brokerName"`
			Offset int64  `json:"offset"`
			ID     int    `json:"queueId"`
			Topic  string `json:"topic"`
		} `json:"offsetTable"`
	}](body)
	if err != nil {
		return nil, fmt.Errorf("the offsets of a reset: %w", tableErr)
	}
	offsets := make(QueueMap[int64], len(list.Entries))
	for _, e := range list.Entries {
		offsets[MessageQueue{Topic: e.Topic, Broker: e.Broker, ID: e.ID}] = e.Offset
	}
	return offsets, nil
}

// RunningInfo answers ReqRunningInfo.
type RunningInfo struct {
	Stacks        string                   `json:"jstack,omitempty"`
	Queues        QueueMap[QueueState]     `json:"mqTable"`
	Properties    map[string]string        `json:"properties"`
	Topics        map[string]ConsumeStatus `json:"statusTable"`
	Subscriptions []Subscription           `json:"subscriptionSet"`
	// PopQueues are those that a Java member pops from.
	PopQueues QueueMap[struct{}] `json:"mqPopTable,omitempty"`
}

// Keys of RunningInfo.Properties.
const (
	InfoConsumeType = "PROP_CONSUME_TYPE"
	InfoOrderly     = "PROP_CONSUMEORDERLY"

	// Only this library has these.
	InfoFault        = "goFault"        // the text of the error of Health, if there is one
	InfoAdoptsOffset = "goAdoptsOffset" // "true" if the member serves an AdoptOffsetRequest
)

// QueueState is one queue in RunningInfo. Times are in milliseconds.
type QueueState struct {
	Count      int   `json:"cachedMsgCount"`
	MaxOffset  int64 `json:"cachedMsgMaxOffset"`
	MinOffset  int64 `json:"cachedMsgMinOffset"`
	MiB        int   `json:"cachedMsgSizeInMiB"`
	Committed  int64 `json:"commitOffset"`
	Dropped    bool  `json:"droped"`
	ConsumedAt int64 `json:"lastConsumeTimestamp"`
	LockedAt   int64 `json:"lastLockTimestamp"`
	PulledAt   int64 `json:"lastPullTimestamp"`
	Locked     bool  `json:"locked"`

	// Only this library sends the fields below. Java's tools ignore a field that they do not know.
	Stuck   string `json:"goStuckReason,omitempty"`
	Attempt int    `json:"goAttempt,omitempty"`
}

// ConsumeStatus is one topic in RunningInfo. Rates are in messages a second.
type ConsumeStatus struct {
	Failed       int64   `json:"consumeFailedMsgs"`
	FailedRate   float64 `json:"consumeFailedTPS"`
	HandledRate  float64 `json:"consumeOKTPS"`
	HandleMillis float64 `json:"consumeRT"`
	PullMillis   float64 `json:"pullRT"`
	PullRate     float64 `json:"pullTPS"`
}

// DirectResult answers ReqConsumeDirectly.
type DirectResult struct {
	AutoCommit bool   `json:"autoCommit"`
	Result     string `json:"consumeResult"` // such as CR_SUCCESS
	Orderly    bool   `json:"order"`
	Remark     string `json:"remark,omitempty"`
	Millis     int64  `json:"spentTimeMills"`
}
