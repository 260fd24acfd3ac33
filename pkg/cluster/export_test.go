package cluster

// KeepLittle has a snapshot leave few entries in the log.
func (c *Cluster) KeepLittle() error {
	config := c.raft.ReloadableConfig()
	config.TrailingLogs = 3
	return c.raft.ReloadConfig(config)
}

// Compact takes a snapshot and keeps little of the log, so that a member that lags is sent the snapshot.
func (c *Cluster) Compact() error {
	if err := c.KeepLittle(); err != nil {
		return err
	}
	return c.raft.Snapshot().Error()
}
