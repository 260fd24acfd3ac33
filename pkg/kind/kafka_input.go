package kind

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// The values of Collect.Return.
const (
	ReturnFirst = "first"
	ReturnLast  = "last"
	ReturnAll   = "all"
)

// StartLatest is the value of KafkaInput.Start that leaves out what the topic already holds.
const StartLatest = "latest"

// KafkaInput is a source that reads a topic. It is also the store for what is written to its items, which it produces to that topic.
type KafkaInput struct {
	Common
	Intake
	Connection      string `json:"connection" doc:"Path of a Connection that stands in for the properties from bootstrap_servers to properties, which are then left out."`
	KafkaConnection `unless:"connection"`
	Topic           string `json:"topic" required:"true" doc:"Topic to read, and to produce writes to."`
	Group           string `json:"group" doc:"Consumer group, which keeps the offsets and whose members share the partitions; when empty, one that is this input's alone."`
	Partitions      []int  `json:"partitions" doc:"Partitions to read, with no rebalancing; when empty, those that the group assigns."`
	Start           string `json:"start" default:"earliest" enum:"earliest,latest" doc:"Where to begin in a partition for which the group has no offset."`
	IsolationLevel  string `json:"isolation_level" default:"read_committed" enum:"read_committed,read_uncommitted" doc:"Whether the records of open and aborted transactions are left out."`
	ReplayFrom      string `json:"replay_from" doc:"A time such as 2026-03-01T08:00:00Z, in UTC unless it has an offset; the records from then on are read again, once for each new value."`

	CommitEvery        int               `json:"commit_every" default:"1" min:"1" max:"1000000000" doc:"Journaled records that start a commit."`
	CommitInterval     time.Duration     `json:"commit_interval" default:"5s" min:"10ms" doc:"Longest that fewer than commit_every journaled records wait for a commit."`
	ConsumerProperties map[string]string `json:"consumer_properties" doc:"Further librdkafka properties for the consumer alone, over those in properties; those that could lose data are refused."`

	KeyDecoding
	Decoding
	Collect        *Collect `json:"collect" doc:"Gathers records, and takes one value for them all."`
	TombstoneEmail *Email   `json:"tombstone_email" doc:"Whom to tell of records with no value, which are always skipped and counted."`

	ReadOnly      bool          `json:"read_only" doc:"Refuses writes to the input's items, which are otherwise produced to the topic."`
	WriteOnly     bool          `json:"write_only" doc:"Reads nothing, and only produces what is written to the input's items."`
	TopicCreation TopicCreation `json:"topic_creation" doc:"What happens when a write finds no topic."`
}

// Sink gives the way to the input's topic.
func (k *KafkaInput) Sink() *Sink {
	return &Sink{Kafka: &Kafka{Connection: k.Connection, KafkaConnection: k.KafkaConnection, Topic: k.Topic, Partition: -1, TopicCreation: k.TopicCreation}}
}

// Replay gives ReplayFrom, or the zero time.
func (k KafkaInput) Replay() (time.Time, error) {
	if k.ReplayFrom == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05", time.DateTime, time.DateOnly} {
		if t, err := time.Parse(layout, k.ReplayFrom); err == nil && t.Unix() >= 0 {
			return t.UTC(), nil
		}
	}
	return time.Time{}, fmt.Errorf("replay_from %.40q is not a time from 1970 on, such as 2026-03-01T08:00:00Z", k.ReplayFrom)
}

// Validate refuses settings that contradict each other.
func (k KafkaInput) Validate() error {
	sorted := slices.Sorted(slices.Values(k.Partitions))
	switch {
	case k.ReadOnly && k.WriteOnly:
		return errors.New("set read_only or write_only, not both")
	case len(sorted) > 0 && (sorted[0] < 0 || sorted[len(sorted)-1] > 1<<31-1):
		return errors.New("partitions are numbered from 0 to 2147483647")
	case len(slices.Compact(sorted)) < len(k.Partitions):
		return errors.New("partitions lists one twice")
	case k.Collect != nil && k.Collect.Return == ReturnAll && slices.Contains([]string{TypeAvro, TypeKuraProtobuf}, k.ValueType):
		return fmt.Errorf("records of the value_type %s cannot be joined: set collect.return to first or last", k.ValueType)
	}
	if _, err := k.Replay(); err != nil {
		return err
	}
	return k.KafkaConnection.Validate()
}

// Collect says when a collection of records closes, and what it gives.
type Collect struct {
	MaxMessages int           `json:"max_messages" min:"0" max:"1000000" doc:"Number of records that closes a collection; 0 means any."`
	MaxWait     time.Duration `json:"max_wait" min:"0s" doc:"Time after its first record at which a collection closes; 0s means never."`
	Condition   string        `json:"condition" doc:"Lua expression or chunk that closes a collection early when it gives true for its newest record."`
	Return      string        `json:"return" default:"all" enum:"first,last,all" doc:"The record to take, or all of them joined into one string."`
	Delimiter   string        `json:"delimiter" default:"\n" doc:"What stands between joined records."`
}

// Validate refuses a collection that nothing would close.
func (c Collect) Validate() error {
	if c.MaxMessages == 0 && c.MaxWait == 0 && c.Condition == "" {
		return errors.New("set max_messages, max_wait or condition")
	}
	return nil
}

// Email says whom to write to, and through which server.
type Email struct {
	Server   string        `json:"server" required:"true" doc:"SMTP server, as host:port."`
	Security string        `json:"security" default:"starttls" enum:"starttls,tls,none" doc:"Whether TLS is demanded after the greeting, used from the start, or not used."`
	TLS      *TLS          `json:"tls" doc:"Certificates for starttls and tls."`
	Username string        `json:"username" doc:"Name to log in with; no login when empty."`
	Password string        `json:"password" secret:"true" doc:"Password to log in with."`
	From     string        `json:"from" required:"true" doc:"The sender's address."`
	To       string        `json:"to" required:"true" doc:"The recipients' addresses, separated by commas."`
	Subject  string        `json:"subject" doc:"Subject line; when empty, one that names the topic."`
	Interval time.Duration `json:"interval" default:"1m" min:"10ms" doc:"Shortest time between mails; what comes meanwhile shares the next."`
}

// Validate refuses what would be ignored.
func (e Email) Validate() error {
	switch {
	case e.TLS != nil && e.Security == "none":
		return errors.New("tls needs security starttls or tls")
	case (e.Username == "") != (e.Password == ""):
		return errors.New("username and password must be set together")
	}
	return nil
}
