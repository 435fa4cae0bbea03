package protocol

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// ReqRecall cancels a message that a 5.x broker's timer holds.
const ReqRecall = 370

// The remarks with which a broker refuses a recall. Several share a code, so only the remark tells the cause.
const (
	RecallOff         = "recall failed, operation is forbidden"       // with NoPermission
	RecallBadHandle   = "recall handle is invalid"                    // with IllegalOperation
	RecallOtherTopic  = "recall failed, topic not match"              // with IllegalOperation
	RecallBadDeadline = "recall failed, timestamp invalid"            // with IllegalOperation: past, or beyond the timer's range
	RecallUnavailable = "recall failed, broker service not available" // with IllegalOperation for another broker's handle
)

// RecallRequest is the header of ReqRecall.
type RecallRequest struct {
	Group, Topic string
	Handle       string
	Broker       string // a proxy needs it
}

func (h *RecallRequest) visit(v *visitor) {
	v.text("producerGroup", &h.Group, optional)
	v.text("topic", &h.Topic, required)
	v.text("recallHandle", &h.Handle, required)
	v.text("bname", &h.Broker, optional)
}

// RecallResponse answers a recall that was stored. It does not say that such a message exists.
type RecallResponse struct {
	ID     string
	Region string
}

func (h *RecallResponse) visit(v *visitor) {
	v.text("msgId", &h.ID, required)
	v.text(PropRegion, &h.Region, optional)
}

// A RecallHandle names a message that a broker's timer holds.
type RecallHandle struct {
	Topic    string // the wire name
	Broker   string
	Deadline int64  // in Unix milliseconds: the start of the timer's step in which the message is due, plus 1
	ID       string // the message's UNIQ_KEY
}

const recallHandleVersion = "v1"

// String returns the handle as a broker writes it: five words, in URL-safe Base64 with padding.
func (h RecallHandle) String() string {
	words := []string{recallHandleVersion, h.Topic, h.Broker, strconv.FormatInt(h.Deadline, 10), h.ID}
	return base64.URLEncoding.EncodeToString([]byte(strings.Join(words, " ")))
}

// ParseRecallHandle reads a handle, with or without its padding. Like a broker, it ignores words after the fifth.
// It does not check the names. The error says what is wrong, and does not repeat the text.
func ParseRecallHandle(text string) (RecallHandle, error) {
	if text == "" {
		return RecallHandle{}, errors.New("it is empty")
	}
	encoding := base64.RawURLEncoding
	if strings.HasSuffix(text, "=") {
		encoding = base64.URLEncoding
	}
	decoded, err := encoding.DecodeString(text)
	// Go's decoder skips line breaks, and Java's does not.
	if err != nil || strings.ContainsAny(text, "\r\n") {
		return RecallHandle{}, errors.New("it is not URL-safe Base64")
	}
	words := strings.SplitN(string(decoded), " ", 6)
	if words[0] != recallHandleVersion {
		return RecallHandle{}, fmt.Errorf("it does not hold the version %s", recallHandleVersion)
	}
	if len(words) < 5 || words[4] == "" {
		return RecallHandle{}, errors.New("a part of it is missing")
	}
	deadline, err := strconv.ParseInt(words[3], 10, 64)
	if err != nil {
		return RecallHandle{}, errors.New("its time is not a number")
	}
	return RecallHandle{Topic: words[1], Broker: words[2], Deadline: deadline, ID: words[4]}, nil
}
