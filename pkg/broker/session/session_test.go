package session_test

import (
	"strings"
	"testing"
	"time"

	v5 "github.com/eclipse/paho.golang/packets"

	"penstock/pkg/broker/brokertest"
	"penstock/pkg/broker/topiclog"
	"penstock/pkg/journal/crashfs"
)

func TestAnswersFollowTheSync(t *testing.T) {
	inBoth(t, func(r *rig, version byte) {
		sub, pub := r.passing("sub", version).subscribe("a", 0), r.passing("pub", version)
		synced := r.holdSyncs()
		pub.send(&v5.Publish{Topic: "a", QoS: 1, PacketID: 1}, &v5.Publish{Topic: "a", QoS: 2, PacketID: 2})
		early := pub.news() + sub.news()
		close(synced)
		r.equal(early, "")
		pub.got("puback#1 pubrec#2")
		sub.got("a= a=")
	})
}

func TestAQoS2DeliveryWaitsUntilItsIDIsSynced(t *testing.T) {
	inBoth(t, func(r *rig, version byte) {
		sub := r.connect(brokertest.Lasting("sub", version)).subscribe("up", 2)
		synced := r.holdSyncs()
		_, err := r.server.Topics.Publish(r.ctx, []topiclog.Message{{Topic: "up"}})
		synced <- struct{}{}
		early := sub.news()
		close(synced)
		r.equal([]any{err, early}, []any{nil, ""})
		sub.got("up=##1")
	})
}

func TestAFailedSyncIsNotAcknowledged(t *testing.T) {
	inBoth(t, func(r *rig, version byte) {
		pub := r.passing("pub", version)
		r.disk.FailAt(2, crashfs.PowerCut)
		pub.send(&v5.Publish{Topic: "a", QoS: 1, PacketID: 1})
		pub.got(cutOff(version, 0x80))
	})
}

func TestASessionSurvivesPowerCuts(t *testing.T) {
	inBoth(t, func(r *rig, version byte) {
		hello := brokertest.Lasting("sub", version)
		sub := r.connect(hello).subscribe("a/+", 1)
		r.publish("a/1", "x", "y")
		sub.got("a/1=x#1 a/1=y#2")
		sub.send(&v5.Puback{PacketID: 1})
		sub.drop()
		r.publish("a/2", "z")
		r.publish("b", "other")
		r.cut()
		sub = r.connect(hello)
		r.equal(sub.ack.SessionPresent, true)
		sub.got("a/1=y#2+ a/2=z#3")
		sub.send(&v5.Unsubscribe{PacketID: 9, Topics: []string{"a/+"}}, &v5.Puback{PacketID: 2}, &v5.Puback{PacketID: 3})
		time.Sleep(time.Second)
		r.cut()
		r.publish("a/1", "late")
		r.connect(hello).got("")

		r.equal(r.passing("sub", version).ack.SessionPresent, false)
		r.cut()
		r.equal(r.connect(hello).ack.SessionPresent, false)
	})
}

func TestQoS2IsExactlyOnceAcrossPowerCuts(t *testing.T) {
	inBoth(t, func(r *rig, version byte) {
		both := func() (pub, sub *client) {
			return r.connect(brokertest.Lasting("pub", version)), r.connect(brokertest.Lasting("sub", version))
		}
		pub, sub := both()
		sub.subscribe("a", 2)
		pub.send(&v5.Publish{Topic: "a", Payload: []byte("x"), QoS: 2, PacketID: 7})
		sub.got("a=x##1")
		r.cut()
		pub, sub = both()
		pub.send(&v5.Publish{Topic: "a", Payload: []byte("x"), QoS: 2, PacketID: 7, Duplicate: true}, &v5.Pubrel{PacketID: 7})
		pub.got("pubrec#7 pubcomp#7")
		sub.send(&v5.Pubrec{PacketID: 1})
		sub.got("a=x##1+ pubrel#1")
		r.cut()
		pub, sub = both()
		pub.send(&v5.Publish{Topic: "a", Payload: []byte("y"), QoS: 2, PacketID: 7})
		sub.got("pubrel#1 a=y##2")
	})
}

func TestRetainedMessages(t *testing.T) {
	inBoth(t, func(r *rig, version byte) {
		live := r.passing("live", version).subscribe("a/1", 0)
		r.publish("a/1", "!old", "!new", "passing")
		live.got("a/1=old a/1=new a/1=passing")
		r.publish("a/2", "!gone", "!")
		r.publish("$own", "!hidden")
		time.Sleep(11 * time.Minute)
		r.cut()
		r.passing("late", version).subscribe("#", 1).got("a/1=new#1!")
	})
}

func TestSubscriptionOptions(t *testing.T) {
	with(t, func(r *rig) {
		r.publish("a", "!kept")
		c := r.passing("c", 5)
		subscribe := func(o v5.SubOptions) { c.send(&v5.Subscribe{PacketID: 1, Subscriptions: []v5.SubOptions{o}}) }
		subscribe(v5.SubOptions{Topic: "#", RetainHandling: v5.RetainDoNotSend, NoLocal: true, RetainAsPublished: true})
		c.send(&v5.Publish{Topic: "own"})
		r.publish("b", "!flag")
		c.got("suback b=flag!")
		for _, want := range []string{"suback a=kept#1!", "suback"} {
			subscribe(v5.SubOptions{Topic: "a", QoS: 1, RetainHandling: v5.RetainSendOnSubscribeIfNew})
			c.got(want)
		}
		r.publish("a", "once")
		c.got("a=once#2")
		codes, _ := c.Subscribe(v5.SubOptions{Topic: "a/#/b"}, v5.SubOptions{Topic: "$share/group/a"})
		r.equal([]any{codes, *c.ack.Properties.SharedSubAvailable, *c.ack.Properties.MaximumPacketSize}, []any{[]byte{0x8f, 0x9e}, 0, 100_000})
	})
}

func TestPropertiesPassThroughTheDisk(t *testing.T) {
	with(t, func(r *rig) {
		hello := brokertest.Lasting("sub", 5)
		sub := r.connect(hello)
		sub.send(&v5.Subscribe{PacketID: 1, Subscriptions: []v5.SubOptions{{Topic: "a"}}, Properties: &v5.Properties{SubscriptionIdentifier: new(300)}})
		sub.drop()
		sent := &v5.Properties{
			PayloadFormat: new(byte(1)), ContentType: "text/é", ResponseTopic: "b", CorrelationData: []byte{0, 255},
			User: []v5.User{{Key: "k", Value: "2"}, {Key: "k", Value: "1"}}, MessageExpiry: new(uint32(100)),
		}
		r.passing("pub", 5).send(&v5.Publish{Topic: "a", Properties: &v5.Properties{MessageExpiry: new(uint32(5))}}, &v5.Publish{Topic: "a", Properties: sent})
		time.Sleep(30 * time.Second)
		r.cut()
		got, err := brokertest.Expect[*v5.Publish](r.connect(hello).Client)
		r.must(err)
		sent.MessageExpiry, sent.SubscriptionIdentifier = new(uint32(70)), new(300)
		r.equal([]any{got.Properties, *got.Properties.SubscriptionIdentifier}, []any{sent, 300})
	})
}

func TestAClientsOwnLimitsHold(t *testing.T) {
	with(t, func(r *rig) {
		c := r.connect(v5.Connect{Properties: &v5.Properties{ReceiveMaximum: new(uint16(2)), MaximumPacketSize: new(uint32(200))}}).subscribe("a", 1)
		r.equal(strings.HasPrefix(c.ack.Properties.AssignedClientID, "penstock-"), true)
		r.publish("a", "1", strings.Repeat("x", 200), "2", "3")
		c.got("a=1#1 a=2#2")
		c.send(&v5.Puback{PacketID: 2})
		c.got("a=3#3")
	})
}

func TestWills(t *testing.T) {
	inBoth(t, func(r *rig, version byte) {
		sub := r.connect(brokertest.Lasting("sub", version)).subscribe("will", 0)
		mortal := func(last string) *client {
			return r.connect(v5.Connect{ClientID: "mortal", ProtocolVersion: version, CleanStart: true, KeepAlive: 10, WillTopic: "will", WillMessage: []byte(last)})
		}
		mortal("left").send(&v5.Disconnect{})
		mortal("lost").drop()
		displaced, silent := mortal("displaced"), mortal("silent")
		displaced.got(cutOff(version, 0x8e))
		time.Sleep(14 * time.Second)
		silent.send(&v5.Pingreq{})
		time.Sleep(14 * time.Second)
		sub.got("will=lost will=displaced")
		time.Sleep(2 * time.Second)
		silent.got("pingresp " + cutOff(version, 0x8d))
		sub.got("will=silent")
		mortal("cut")
		time.Sleep(time.Second)
		r.cut()
		r.connect(brokertest.Lasting("sub", version)).got("will=cut")
	})
}

func TestDelayedWillsAndExpiringSessions(t *testing.T) {
	with(t, func(r *rig) {
		sub := r.passing("sub", 5).subscribe("will", 0)
		hello := v5.Connect{
			ClientID: "mortal", Properties: &v5.Properties{SessionExpiryInterval: new(uint32(60))},
			WillTopic: "will", WillProperties: &v5.Properties{WillDelayInterval: new(uint32(10))},
		}
		for _, away := range []struct {
			time    time.Duration
			present bool
			news    string
		}{{9 * time.Second, false, ""}, {11 * time.Second, true, "will="}, {61 * time.Second, true, "will="}, {0, false, ""}} {
			c := r.connect(hello)
			r.equal(c.ack.SessionPresent, away.present)
			c.drop()
			time.Sleep(away.time)
			sub.got(away.news)
		}
	})
}

func TestReplayToNewSubscribers(t *testing.T) {
	inBoth(t, func(r *rig, version byte) {
		r.publish("last2", "!1", "2", "3")
		r.publish("all", "1", "!2")
		r.publish("plain", "1")
		c := r.passing("c", version).subscribe("#", 0)
		r.publish("last2", "4")
		c.got("last2=1! last2=2 last2=3 all=1 all=2 last2=4")
		c.subscribe("#", 0).got("last2=1! all=2!")
		c.send(&v5.Unsubscribe{PacketID: 1, Topics: []string{"#"}})
		c.got("unsuback")
		c.subscribe("last2", 0).got("last2=1! last2=3 last2=4")
	})
}

func TestALimitHoldsOnlyItsTopic(t *testing.T) {
	inBoth(t, func(r *rig, version byte) {
		hello := brokertest.Lasting("c", version)
		c := r.connect(hello).subscribe("#", 1)
		r.publish("narrow", "1", "2", "3", "4")
		r.publish("free", "1")
		c.got("narrow=1#1 narrow=2#2 free=1#3")
		c.send(&v5.Puback{PacketID: 3}, &v5.Puback{PacketID: 1})
		c.got("narrow=3#4")
		time.Sleep(time.Second)
		r.cut()
		c = r.connect(hello)
		c.got("narrow=2#2+ narrow=3#4+")
		c.send(&v5.Puback{PacketID: 2})
		c.got("narrow=4#5")

		c = r.passing("d", version).subscribe("#", 0)
		r.publish("slow", strings.Fields(strings.Repeat("x ", 30))...)
		r.publish("free", "2")
		c.got("slow=x free=2")
		time.Sleep(1050 * time.Millisecond)
		r.equal(len(strings.Fields(c.news())), 10)
		time.Sleep(5 * time.Second)
		r.equal(len(strings.Fields(c.news())), 19)
	})
}

func TestOnlyOldClientsGetPacketsAgain(t *testing.T) {
	inBoth(t, func(r *rig, version byte) {
		c := r.passing("c", version).subscribe("#", 2)
		r.publish("plain", "1")
		r.publish("retry", "1")
		c.send(&v5.Publish{Topic: "retry", QoS: 2, PacketID: 9})
		c.send(&v5.Pubrec{PacketID: 3})
		time.Sleep(4 * time.Second)
		c.got("plain=1#1 retry=1#2 pubrec#9 retry=##3 pubrel#3")
		time.Sleep(2 * time.Second)
		c.got(map[byte]string{4: "pubrec#9 retry=1#2+ pubrel#3"}[version])
		c.send(&v5.Puback{PacketID: 2}, &v5.Pubcomp{PacketID: 3}, &v5.Pubrel{PacketID: 9})
		time.Sleep(time.Minute)
		c.got("pubcomp#9")
	})
}

func TestASlowClientGetsNoRepeats(t *testing.T) {
	with(t, func(r *rig) {
		c := r.passing("c", 4).subscribe("retry", 1)
		r.publish("retry", "1", "2", "3")
		for id := range uint16(3) {
			time.Sleep(4 * time.Second)
			c.send(&v5.Puback{PacketID: id + 1})
		}
		c.got("retry=1#1 retry=2#2 retry=3#3")
	})
}

func TestQoSIsRaisedOnlyByRule(t *testing.T) {
	inBoth(t, func(r *rig, version byte) {
		c := r.passing("c", version).subscribe("#", 2)
		c.send(&v5.Publish{Topic: "plain"}, &v5.Publish{Topic: "up"})
		c.got("plain= up=##1")
	})
}

func TestWhatRetentionTakesIsCounted(t *testing.T) {
	with(t, func(r *rig) {
		hello := brokertest.Lasting("away", 5)
		away := r.connect(hello).subscribe("a", 1).subscribe("+", 1)
		r.passing("present", 5).subscribe("a", 0)
		r.publish("a", "taken", "unanswered")
		away.send(&v5.Puback{PacketID: 1})
		away.drop()
		r.publish("a", "unsent")
		r.publish("not/subscribed", "x")
		time.Sleep(6 * time.Minute)
		r.publish("a", "young")
		r.publish("ram", "volatile")
		time.Sleep(5 * time.Minute)
		r.cut()
		r.equal([]any{r.server.Figures().Lost, r.server.Topics.Figures().Lost}, "[map[away:2] 2]")
		r.connect(hello).got("a=young#3")
	})
}

func TestPermissions(t *testing.T) {
	inBoth(t, func(r *rig, version byte) {
		r.publish("office", "!secret")
		owner := brokertest.Lasting("id", version)
		owner.Username = "owner"
		r.connect(owner).drop()
		guest := v5.Connect{ClientID: "id", ProtocolVersion: version, CleanStart: true, Username: "guest"}
		refused := map[byte]byte{4: 5, 5: 0x87}[version]
		r.equal(r.connect(guest).ack.ReasonCode, refused)
		guest.ClientID, guest.WillTopic = "guest", "office"
		r.equal(r.connect(guest).ack.ReasonCode, refused)

		guest.WillTopic = ""
		c := r.connect(guest)
		codes, _ := c.Subscribe(v5.SubOptions{Topic: "office"}, v5.SubOptions{Topic: "#"})
		r.equal(codes, []byte{map[byte]byte{4: 0x80, 5: 0x87}[version], 0})
		r.publish("office", "secret")
		r.publish("lobby", "hello")
		c.send(&v5.Publish{Topic: "office", QoS: 1, PacketID: 1})
		c.got("lobby=hello " + map[byte]string{4: "closed", 5: "puback#1:87"}[version])
		r.equal(r.server.Topics.Figures().Accepted, 3)
	})
}

func TestALoginThatExpiresEndsItsConnection(t *testing.T) {
	inBoth(t, func(r *rig, version byte) {
		c := r.connect(v5.Connect{ProtocolVersion: version, CleanStart: true, Username: "brief", Password: time.Now().Add(time.Minute).AppendFormat(nil, time.RFC3339)})
		time.Sleep(59 * time.Second)
		c.got("")
		time.Sleep(2 * time.Second)
		c.got(cutOff(version, 0x87))
	})
}

func TestAFullJournalCutsOffPublishersAlone(t *testing.T) {
	withDisk(t, crashfs.New(1), 256<<10, func(r *rig) {
		hello := brokertest.Lasting("sub", 5)
		r.connect(hello).subscribe("a", 0).drop()
		pub, accepted := r.passing("pub", 5), -1
		news := "puback#1"
		for ; news == "puback#1"; news = pub.news() {
			pub.send(&v5.Publish{Topic: "a", QoS: 1, PacketID: 1, Payload: []byte(strings.Repeat("x", 10_000))})
			accepted++
		}
		r.equal(news, cutOff(5, 0x97))
		r.equal(len(strings.Fields(r.connect(hello).news())), accepted)
	})
}
