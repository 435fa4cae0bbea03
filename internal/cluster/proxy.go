package cluster

// KnownProxy reports whether there is an open connection to addr, and the server there is a proxy.
func (c *Client) KnownProxy(addr string) bool {
	conn := c.connections.findOpen(withHeartbeats(addr))
	return conn != nil && conn.lanes != nil
}
