package mockbroker

import (
	"maps"
	"slices"
)

// ServedCodes returns the request codes that have a handler on either line.
func ServedCodes() (broker, nameServer []int32) {
	return slices.AppendSeq(slices.Collect(maps.Keys(brokerHandlers)), maps.Keys(v5BrokerHandlers)), slices.Collect(maps.Keys(nameServerHandlers))
}
