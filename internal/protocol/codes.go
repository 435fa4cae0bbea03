// Package protocol is RocketMQ's vocabulary above the frame: codes, typed headers and bodies, stored messages,
// names and signatures. It does no I/O, and serves the clients and the mock alike.
package protocol

// Request codes.
const (
	ReqSendV1                 = 10
	ReqPull                   = 11
	ReqQueryMessage           = 12
	ReqQueryOffset            = 14
	ReqUpdateOffset           = 15
	ReqCreateTopic            = 17
	ReqAllTopicConfig         = 21
	ReqUpdateBrokerConfig     = 25
	ReqBrokerConfig           = 26
	ReqRuntimeInfo            = 28
	ReqSearchOffset           = 29
	ReqMaxOffset              = 30
	ReqMinOffset              = 31
	ReqEarliestStoreTime      = 32
	ReqViewMessage            = 33
	ReqHeartbeat              = 34
	ReqUnregister             = 35
	ReqSendBack               = 36
	ReqEndTransaction         = 37
	ReqConsumerList           = 38
	ReqCheckTransaction       = 39
	ReqMembersChanged         = 40
	ReqLock                   = 41
	ReqUnlock                 = 42
	ReqCheckClientConfig      = 46
	ReqPutKVConfig            = 100
	ReqGetKVConfig            = 101
	ReqDeleteKVConfig         = 102
	ReqRoute                  = 105
	ReqClusterInfo            = 106
	ReqCreateGroup            = 200
	ReqAllGroupConfig         = 201
	ReqTopicStats             = 202
	ReqConsumerConns          = 203
	ReqProducerConns          = 204
	ReqWipeWritePerm          = 205
	ReqTopicList              = 206
	ReqDeleteGroup            = 207
	ReqConsumeStats           = 208
	ReqDeleteTopic            = 215
	ReqDeleteTopicRoute       = 216
	ReqResetClientOffset      = 220
	ReqClientStatus           = 221
	ReqResetOffset            = 222
	ReqConsumerStatus         = 223
	ReqTopicsByCluster        = 224
	ReqTopicGroups            = 300
	ReqRunningInfo            = 307
	ReqConsumeDirectly        = 309
	ReqSend                   = 310
	ReqBrokerStats            = 315
	ReqBrokerConsumeStats     = 317
	ReqUpdateNameServerConfig = 318
	ReqNameServerConfig       = 319
	ReqSendBatch              = 320
	ReqSendReplyV1            = 324
	ReqSendReply              = 325
	ReqPushReply              = 326
	ReqAddWritePerm           = 327
	ReqAllProducers           = 328
	ReqTopicConfig            = 351
	ReqGroupConfig            = 352
	ReqForbidTopic            = 353
	ReqLitePull               = 361
)

// Response codes.
const (
	Success                 = 0
	SystemError             = 1
	SystemBusy              = 2
	NotSupported            = 3
	FlushDiskTimeout        = 10
	SlaveNotAvailable       = 11
	FlushSlaveTimeout       = 12
	MessageIllegal          = 13
	ServiceNotAvailable     = 14
	VersionNotSupported     = 15
	NoPermission            = 16
	TopicNotExist           = 17
	PullNotFound            = 19
	PullRetryImmediately    = 20
	PullOffsetMoved         = 21
	QueryNotFound           = 22
	SubscriptionParseFailed = 23
	SubscriptionNotExist    = 24
	SubscriptionNotLatest   = 25
	GroupNotExist           = 26
	FilterDataNotExist      = 27
	FilterDataNotLatest     = 28
	InvalidParameter        = 29
	ConsumerNotOnline       = 206
	ConsumeTimeout          = 207
	FlowControl             = 215
	IllegalOperation        = 604
	GoAway                  = 1500
)

// FirstV5Version is the lowest version number that a 5.x server reports.
const FirstV5Version = 413

// Bits of a message's system flag.
const (
	FlagCompressed  = 0x1
	FlagMultiTag    = 0x2
	FlagTxPrepared  = 0x4
	FlagTxCommit    = 0x8
	FlagTxRollback  = 0xC
	FlagTxMask      = 0xC
	FlagBornHostV6  = 0x10
	FlagStoreHostV6 = 0x20
	FlagInnerBatch  = 0xC0
)

// Bits of a pull's system flag.
const (
	PullCommit       = 1
	PullSuspend      = 2
	PullSubscription = 4
)

// Permission bits of a topic.
const (
	PermInherit = 1
	PermWrite   = 2
	PermRead    = 4
)
