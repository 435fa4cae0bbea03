//go:build !linux && !darwin

package remoting

import "net"

// limitUnsent does nothing here, because sockets have no such option.
func limitUnsent(net.Conn) {}
