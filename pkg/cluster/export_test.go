package cluster

// Compact takes a snapshot and keeps little of the log, so that a member that lags is sent the snapshot.
func (c *Cluster) Compact() error {
	config := c.raft.ReloadableConfig()
	config.TrailingLogs = 3
	if err := c.raft.ReloadConfig(config); err != nil {
		return err
	}
	return c.raft.Snapshot().Error()
}
