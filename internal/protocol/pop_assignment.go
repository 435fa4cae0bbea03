package protocol

// Request codes with which Java's push consumer learns from a 5.x broker what to read, and whether to pull or pop it.
// Only the mock uses them.
const (
	ReqQueryAssignment = 400
	ReqSetRequestMode  = 401
)

// The ways in which a group reads a topic.
const (
	ModePull = "PULL"
	ModePop  = "POP"
)

// RequestMode is the body of ReqSetRequestMode.
type RequestMode struct {
	Group string `json:"consumerGroup"`
	Mode  string `json:"mode"`
	// SharedWith is the number of further members whose queues each member pops too. Zero or less is all.
	SharedWith int    `json:"popShareQueueNum"`
	Topic      string `json:"topic"`
}

// AssignmentQuery is the body of ReqQueryAssignment.
type AssignmentQuery struct {
	ClientID string `json:"clientId"`
	Group    string `json:"consumerGroup"`
	Model    string `json:"messageModel"`
	Strategy string `json:"strategyName"`
	Topic    string `json:"topic"`
}

// Assignments answers ReqQueryAssignment. A nil list means that the broker cannot tell, so the member keeps what it has.
type Assignments struct {
	List *[]Assignment `json:"messageQueueAssignments,omitempty"`
}

// An Assignment is a queue and the mode in which to read it. With ModePop, the queue's id may be AllQueues.
type Assignment struct {
	Queue MessageQueue `json:"messageQueue"`
	Mode  string       `json:"mode"`
}
