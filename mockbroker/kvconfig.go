package mockbroker

import (
	"github.com/rocketmq/rocketmq/internal/protocol"
	"github.com/rocketmq/rocketmq/remoting"
)

func (n *nameServer) putKVConfig(_ *request, h *protocol.KVConfigRequest) *remoting.Command {
	if h.Namespace == "" || h.Key == "" {
		return refuse(protocol.SystemError, "namespace or key is null")
	}
	if n.kvConfig[h.Namespace] == nil {
		n.kvConfig[h.Namespace] = map[string]string{}
	}
	n.kvConfig[h.Namespace][h.Key] = h.Value
	return success()
}

func (n *nameServer) getKVConfig(_ *request, h *protocol.KVConfigRequest) *remoting.Command {
	value := n.kvConfig[h.Namespace][h.Key]
	if value == "" {
		return refuse(protocol.QueryNotFound, "No config item, Namespace: %s Key: %s", h.Namespace, h.Key)
	}
	return &remoting.Command{Fields: remoting.Fields{{Key: "value", Value: value}}}
}

// deleteKVConfig keeps a namespace that becomes empty. That is how a 4.9 broker learns that no topic is ordered any more.
func (n *nameServer) deleteKVConfig(_ *request, h *protocol.KVConfigRequest) *remoting.Command {
	delete(n.kvConfig[h.Namespace], h.Key)
	return success()
}
