package session

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"penstock/pkg/broker/topiclog"
	pb "penstock/proto/penstock/broker/v1"
)

// The keys in the log start so, and go on with the client id. A subscription's has a zero byte and its filter after that.
const (
	stateKey        = "session/"
	progressKey     = "progress/"
	retainedKey     = "retained/"
	subscriptionKey = "subscription/"
)

// change is values to save, by key.
type change = map[string][]byte

func marshal(m proto.Message) []byte {
	data, _ := proto.Marshal(m) // every text was checked as UTF-8
	return data
}

func (s *session) keyOf(filter string) string { return subscriptionKey + s.id + "\x00" + filter }

// crowded reports whether the sessions take all the memory that they may, so that none may be added to.
func (v *Server) crowded() bool { return v.Topics.SavedSize() >= v.MaxState }

// stateChange saves the state of a session that has anything to do after a crash.
func (s *session) stateChange() change {
	if s.durable() || s.state.Will != nil {
		s.stored = true
		return change{stateKey + s.id: marshal(s.state)}
	}
	return nil
}

// commit appends messages together with the progress and a change. It gives no receipt if there is nothing to write.
func (s *session) commit(messages []topiclog.Message, save change) (*topiclog.Receipt, error) {
	if s.dirty = false; s.durable() && !s.ended {
		if save == nil {
			save = change{}
		}
		save[progressKey+s.id] = marshal(s.progress())
		if s.relisted {
			save[retainedKey+s.id], s.relisted = marshal(&pb.Retained{Ids: s.retained}), false
		}
	}
	if len(messages)+len(save) == 0 {
		return nil, nil
	}
	return s.server.Topics.Append(topiclog.Write{Messages: messages, Save: save})
}

// erase removes the session from the log.
func (s *session) erase() {
	if !s.stored {
		return
	}
	save := change{stateKey + s.id: nil, progressKey + s.id: nil, retainedKey + s.id: nil}
	for filter := range s.subscriptions {
		save[s.keyOf(filter)] = nil
	}
	s.stored = false
	_, _ = s.server.Topics.Append(topiclog.Write{Save: save}) // a log that fails ends the server
}

func (s *session) progress() *pb.Progress {
	p := &pb.Progress{Next: s.at.Next, RetainedLeft: uint64(len(s.retained)), Flights: s.flights.marshal(), Lost: s.lost}
	for _, l := range s.lanes {
		p.Lanes = append(p.Lanes, l.Lane)
	}
	for _, id := range slices.Sorted(maps.Keys(s.received)) {
		p.Received = append(p.Received, uint32(id))
	}
	return p
}

// load takes up the sessions. Positions are kept within the log, which damage may have shortened.
func (v *Server) load() error {
	now, end := v.Topics.Now().UnixNano(), v.Topics.End()
	progress, retained := v.Topics.Saved(progressKey), v.Topics.Saved(retainedKey)
	for id, data := range v.Topics.Saved(stateKey) {
		state, p, list := &pb.Session{}, &pb.Progress{}, &pb.Retained{}
		if err := cmp.Or(proto.Unmarshal(data, state), proto.Unmarshal(progress[id], p), proto.Unmarshal(retained[id], list)); err != nil {
			return err
		}
		state.LeftNs = cmp.Or(state.LeftNs, now)
		s := v.newSession(id, state)
		s.stored, s.at.Next, s.lost = true, min(p.Next, end), p.Lost
		s.retained = list.Ids[max(0, len(list.Ids)-int(p.RetainedLeft)):]
		s.flights.unmarshal(p.Flights)
		for _, l := range p.Lanes {
			l.Next, l.ReplayEnd = min(l.Next, end), min(l.ReplayEnd, end)
			s.lanes[l.Topic] = &lane{Lane: l}
		}
		for _, id := range p.Received {
			s.received[uint16(id)] = retry{}
		}
	}
	for key, data := range v.Topics.Saved(subscriptionKey) {
		id, _, _ := strings.Cut(key, "\x00")
		sub := &pb.Subscription{}
		if err := proto.Unmarshal(data, sub); err != nil {
			return err
		} else if s := v.sessions[id]; s != nil {
			sub.From = min(sub.From, end)
			s.put(sub)
			v.Topics.Watch(s.watch, sub.Filter, s.at.Next)
		}
	}
	return nil
}
