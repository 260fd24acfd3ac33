package node

import (
	"path/filepath"
	"strconv"

	"penstock/pkg/broker"
	"penstock/pkg/datafolder"
	"penstock/pkg/journal"
)

func (n *Node) brokerEnv() broker.Env {
	return broker.Env{Node: n.id, Model: n.model, Folder: n.brokerFolder, Certificate: n.keyring.ServerTLS().GetCertificate, Now: n.Now, Log: n.Log}
}

// brokerFolder goes by the id, so that a broker keeps its journal when it is renamed.
func (n *Node) brokerFolder(id uint64) (journal.FS, error) {
	all, err := journal.MakeDir(n.folder.Path(datafolder.BrokerDir))
	if err != nil {
		return nil, err
	}
	return journal.MakeDir(filepath.Join(string(all), strconv.FormatUint(id, 10)))
}
