package cli

import (
	"cmp"
	"fmt"
	"strings"

	penstockv1 "penstock/proto/penstock/v1"
)

type brokerStatus struct {
	Listeners          []string `json:"listeners"`
	Clients            uint64   `json:"clients"`
	Sessions           uint64   `json:"sessions"`
	Subscriptions      uint64   `json:"subscriptions"`
	RefusedConnections uint64   `json:"refused_connections"`
	Topics             uint64   `json:"topics"`
	Accepted           uint64   `json:"accepted_messages"`
	Stored             uint64   `json:"stored_messages"`
	Sent               uint64   `json:"sent_messages"`
	Purged             uint64   `json:"purged_messages"`
	Lost               uint64   `json:"lost_messages"`
}

func brokerOf(b *penstockv1.BrokerStatus) *brokerStatus {
	if b == nil {
		return nil
	}
	return &brokerStatus{
		append([]string{}, b.Listeners...), b.Clients, b.Sessions, b.Subscriptions, b.RefusedConnections,
		b.Topics, b.AcceptedMessages, b.StoredMessages, b.SentMessages, b.PurgedMessages, b.LostMessages,
	}
}

func printBroker(t table, b *penstockv1.BrokerStatus) {
	if b == nil {
		return
	}
	t.row("Listening:", cmp.Or(strings.Join(b.Listeners, ", "), "nowhere"))
	t.row("Clients:", fmt.Sprintf("%d connected, %d refused; %s with %s", b.Clients, b.RefusedConnections, count(b.Sessions, "session"), count(b.Subscriptions, "subscription")))
	t.row("Messages:", fmt.Sprintf("%d accepted, %d stored in %s, %d sent", b.AcceptedMessages, b.StoredMessages, count(b.Topics, "topic"), b.SentMessages))
	t.row("Retention:", fmt.Sprintf("%d purged, %d lost to subscribers", b.PurgedMessages, b.LostMessages))
}
