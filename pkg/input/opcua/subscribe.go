package opcua

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"penstock/pkg/vqt"
)

const (
	// perPublish keeps an answer well below maxMessageSize.
	perPublish = 10_000
	keepAlive  = time.Second
	// subscriptionLifetime lets a subscription outlast a full journal. It ends with its session in any case.
	subscriptionLifetime = time.Hour
)

// monitored is a variable that the server was asked for. Its place in the connection's list is its handle.
type monitored struct {
	*variable
	handle uint32
	// The subscriber's: whether the server has it, and whether to ask with a deadband.
	active, filtered bool
	// Guarded by the connection's mu.
	queueSize uint32
	refusal   ua.StatusCode

	// The receiver's. Values counts those in the message with the number inMessage.
	item              uint64
	inMessage, values uint32
	// last is when that message came, and before when its previous one did, in nanoseconds.
	last, before int64
	unsupported  bool
}

// subscriber spreads variables over subscriptions. It serves one goroutine.
type subscriber struct {
	*connection
	byItem map[string]*monitored
	wary   bool
	// The subscription that is being filled, and how many variables it has, and may have.
	current     uint32
	count, most int
	// Troubles that last as long as the connection.
	unfiltered, shortened problems
}

// scan subscribes to all that the settings name and the server does not send yet.
func (s *subscriber) scan(ctx context.Context) error {
	variables, failed, err := s.plan(ctx, s.spec)
	if err != nil {
		return err
	}
	units := map[string]string{}
	var pending []*monitored
	for _, v := range variables {
		m := s.byItem[v.path]
		if m == nil || m.id.String() != v.id.String() {
			m = s.enlist(v)
			s.byItem[v.path] = m
		}
		if !m.active {
			pending = append(pending, m)
		}
		if v.units != "" {
			units[v.path] = v.units
		}
	}
	s.feed.SetUnits(units)
	if s.wary {
		if err := s.findUnreadable(ctx, idsOf(pending), func(i int, code ua.StatusCode) {
			s.refuse(pending[i], code, failed)
			pending[i] = nil
		}); err != nil {
			return err
		}
		pending = slices.DeleteFunc(pending, func(m *monitored) bool { return m == nil })
	}
	if err := s.chooseFilters(ctx, pending); err != nil {
		return err
	}
	for len(pending) > 0 {
		if pending, err = s.monitorSome(ctx, pending, failed); err != nil {
			return err
		}
	}
	if len(s.spec.Nodes)+len(s.spec.Subtrees) == 0 {
		s.feed.Warn("nodes", "it has no nodes or subtrees: find some with `ctl browse`")
		return nil
	} else if !slices.ContainsFunc(slices.Collect(maps.Values(s.byItem)), func(m *monitored) bool { return m.active }) {
		return failed.err(cannotSubscribe)
	}
	s.feed.Warn("nodes", failed.text(cannotSubscribe))
	s.feed.Warn("nodes' deadbands", s.unfiltered.text("the server refused the deadband of nodes, which report every change"))
	s.feed.Warn("nodes' queues", s.shortened.text("the server's queues are too short for all that it samples between two publishes"))
	return nil
}

// chooseFilters gives a deadband only to numbers, since a subtree may hold any type.
func (s *subscriber) chooseFilters(ctx context.Context, all []*monitored) error {
	all = slices.DeleteFunc(slices.Clone(all), func(m *monitored) bool { return m.sampling.Deadband == 0 })
	types, err := s.read(ctx, ua.AttributeIDDataType, idsOf(all))
	for i, v := range types {
		t := valueAs[*ua.NodeID](v)
		all[i].filtered = t != nil && (t.Namespace() != 0 || isStandard(t, id.SByte, id.Byte, id.Int16, id.UInt16, id.Int32, id.UInt32,
			id.Int64, id.UInt64, id.Float, id.Double, id.Number, id.Integer, id.UInteger, id.Duration, id.BaseDataType))
	}
	return err
}

// monitorSome asks for as many variables as the current subscription has room for, and gives those that are still to ask for.
func (s *subscriber) monitorSome(ctx context.Context, pending []*monitored, failed *problems) ([]*monitored, error) {
	if s.current == 0 || s.most > 0 && s.count >= s.most {
		if err := s.addSubscription(ctx); s.current != 0 && isOneOf(err, ua.StatusBadTooManySubscriptions) {
			for _, m := range pending {
				s.refuse(m, ua.StatusBadTooManySubscriptions, failed)
			}
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("creating a subscription: %w", err)
		}
	}
	part := pending[:least(len(pending), perRequest, s.most-s.count)]
	results, err := inRequests(part, s.limits.perMonitor, func(part []*monitored) ([]*ua.MonitoredItemCreateResult, error) { return s.monitor(ctx, part) })
	if err != nil {
		return nil, fmt.Errorf("subscribing: %w", err)
	}
	var again, crowded []*monitored
	for i, m := range part {
		switch code := results[i].StatusCode; {
		case !isBad(code):
			s.activate(m, results[i])
		case code == ua.StatusBadTooManyMonitoredItems:
			crowded = append(crowded, m)
		case m.filtered && isOneOf(code, ua.StatusBadFilterNotAllowed, ua.StatusBadMonitoredItemFilterUnsupported,
			ua.StatusBadMonitoredItemFilterInvalid, ua.StatusBadDeadbandFilterInvalid):
			s.unfiltered.add(m.id, statusError{code})
			m.filtered, again = false, append(again, m)
		default:
			s.refuse(m, code, failed)
		}
	}
	pending = pending[len(part):]
	if len(crowded) > 0 && s.count == 0 { // so the limit is the whole server's
		for _, m := range slices.Concat(crowded, again, pending) {
			s.refuse(m, ua.StatusBadTooManyMonitoredItems, failed)
		}
		return nil, nil
	} else if len(crowded) > 0 {
		s.most = s.count
	}
	if len(again)+len(crowded) == 0 {
		return pending, nil
	}
	return slices.Concat(again, crowded, pending), nil
}

func (s *subscriber) addSubscription(ctx context.Context) error {
	interval := s.spec.PublishingInterval
	keepAlives := uint32(max(1, keepAlive/interval))
	created, err := call[*ua.CreateSubscriptionResponse](ctx, s.session, &ua.CreateSubscriptionRequest{
		RequestedPublishingInterval: milliseconds(interval), RequestedMaxKeepAliveCount: keepAlives,
		RequestedLifetimeCount: max(3*keepAlives, uint32(subscriptionLifetime/interval)), MaxNotificationsPerPublish: perPublish, PublishingEnabled: true,
	}, 0)
	if err != nil {
		return err
	}
	s.current, s.count = created.SubscriptionID, 0
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.interval == 0 {
		close(s.subscribed)
	}
	s.interval = max(s.interval, duration(created.RevisedPublishingInterval), time.Millisecond)
	s.silence = max(s.silence, duration(created.RevisedPublishingInterval*float64(created.RevisedMaxKeepAliveCount+1)))
	return nil
}

func (s *subscriber) monitor(ctx context.Context, all []*monitored) (results []*ua.MonitoredItemCreateResult, err error) {
	req := &ua.CreateMonitoredItemsRequest{SubscriptionID: s.current, TimestampsToReturn: ua.TimestampsToReturnBoth}
	for _, m := range all {
		parameters := &ua.MonitoringParameters{
			ClientHandle: m.handle, SamplingInterval: milliseconds(m.sampling.SamplingInterval), QueueSize: uint32(m.sampling.QueueSize), DiscardOldest: true,
		}
		if m.filtered {
			filter := &ua.DataChangeFilter{Trigger: ua.DataChangeTriggerStatusValue, DeadbandType: uint32(ua.DeadbandTypeAbsolute), DeadbandValue: m.sampling.Deadband}
			if parameters.Filter = ua.NewExtensionObject(filter); m.sampling.DeadbandType == "percent" {
				filter.DeadbandType = uint32(ua.DeadbandTypePercent)
			}
		}
		req.ItemsToCreate = append(req.ItemsToCreate, &ua.MonitoredItemCreateRequest{
			ItemToMonitor: attribute(m.id, ua.AttributeIDValue), MonitoringMode: ua.MonitoringModeReporting, RequestedParameters: parameters,
		})
	}
	answer, err := call[*ua.CreateMonitoredItemsResponse](ctx, s.session, req, 0)
	if errors.Is(err, ua.StatusBadTooManyMonitoredItems) { // some servers refuse the whole request
		if len(all) > 1 && s.count == 0 {
			return nil, ua.StatusBadTooManyOperations
		}
		return slices.Repeat([]*ua.MonitoredItemCreateResult{{StatusCode: ua.StatusBadTooManyMonitoredItems}}, len(all)), nil
	} else if err != nil {
		return nil, err
	}
	return answer.Results, nil
}

func (s *subscriber) activate(m *monitored, result *ua.MonitoredItemCreateResult) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m.active, m.queueSize, m.refusal, s.count = true, result.RevisedQueueSize, 0, s.count+1
	if covered := duration(float64(m.queueSize) * result.RevisedSamplingInterval); m.queueSize < uint32(m.sampling.QueueSize) && covered < s.interval {
		s.shortened.add(m.id, fmt.Errorf("%d in place of %d", m.queueSize, m.sampling.QueueSize))
	}
}

// refuse also has the receiver give the item the status, once.
func (s *subscriber) refuse(m *monitored, code ua.StatusCode, failed *problems) {
	failed.add(m.id, statusError{code})
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.refusal != code {
		m.refusal, s.refused = code, append(s.refused, vqt.Point{Item: uint64(m.handle), Quality: uint32(code), Time: time.Now().UnixNano()})
	}
}
