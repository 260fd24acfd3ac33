package mirror

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/status"

	pb "penstock/proto/penstock/node/v1"
)

const (
	// callPatience bounds one call to a node, and promisePatience one that a new leader waits for.
	callPatience    = time.Minute
	promisePatience = 3 * time.Second
	// retryDelay spaces the tries to reach a node, and the looks at who votes.
	retryDelay = 100 * time.Millisecond
)

// answer is a node's to a ballot.
type answer struct {
	Member
	*pb.PromiseResponse
	err error
}

func (c *Copies) canvass(ctx context.Context, ballot *pb.Ballot) []answer {
	ctx, cancel := context.WithTimeout(ctx, promisePatience)
	defer cancel()
	members := c.Members()
	answers := make([]answer, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		asking.Go(func() {
			if answers[i].PromiseResponse, answers[i].err = c.peer(m.ID).Promise(ctx, ballot); answers[i].err != nil {
				answers[i].PromiseResponse = nil
			}
			answers[i].Member = m
		})
	}
	asking.Wait()
	return answers
}

// takeOver gives a ballot that most voters have promised, once this node's copy has all that any earlier one acknowledged.
func (c *Copies) takeOver(ctx context.Context, archive uint64) (*pb.Ballot, error) {
	// No copy grants ballot 0: each only tells what it has promised. So a node that lacks a quorum disturbs nobody.
	answers, ballot := c.canvass(ctx, &pb.Ballot{Archive: archive}), &pb.Ballot{Archive: archive}
	if err := c.quorum(answers, func(a answer) bool { return a.err == nil }); err != nil {
		return nil, err
	}
	for _, a := range answers {
		ballot.Number = max(ballot.Number, a.GetPromised()+1)
	}
	answers = c.canvass(ctx, ballot)
	// An empty copy may be a wiped one, which has forgotten what it acknowledged. It counts only if every voter has answered,
	// or to found an archive that is younger than its node. Ids are given out in order.
	founding := !slices.ContainsFunc(answers, func(a answer) bool { return a.GetHolding().GetManifest() != nil })
	everyone := !slices.ContainsFunc(answers, func(a answer) bool { return a.Voter && a.GetHolding() == nil })
	if err := c.quorum(answers, func(a answer) bool {
		return a.GetHolding() != nil && (everyone || a.Holding.Manifest != nil || founding && a.ID < archive)
	}); err != nil {
		return nil, err
	}
	own := answers[slices.IndexFunc(answers, func(a answer) bool { return a.ID == c.Self })]
	best := slices.MaxFunc(answers, func(a, b answer) int { return compare(a.GetHolding(), b.GetHolding()) })
	if own.GetHolding() == nil {
		return nil, superseded()
	} else if compare(best.Holding, own.Holding) == 0 {
		return ballot, nil
	}
	if err := (transfer{ballot, c.peer(best.ID), c}).bring(ctx, nil, best.Holding); err != nil {
		return nil, fmt.Errorf("cannot catch up with the copy on %s: %s", best.Name, message(err))
	}
	return ballot, nil
}

// quorum says why not, unless this node has answered and most voters count.
func (c *Copies) quorum(answers []answer, counts func(answer) bool) error {
	var reasons []string
	voters, answered := 0, false
	for _, a := range answers {
		if a.ID == c.Self && a.err != nil {
			return a.err
		}
		if answered = answered || a.ID == c.Self; !a.Voter {
			continue
		}
		switch voters++; {
		case counts(a):
		case a.err != nil:
			reasons = append(reasons, a.Name+": "+message(a.err))
		case a.Holding == nil:
			reasons = append(reasons, a.Name+": "+message(superseded()))
		default:
			reasons = append(reasons, a.Name+" has no copy yet")
		}
	}
	if !answered || 2*len(reasons) >= voters {
		return fmt.Errorf("too few copies of the archive are in reach to know that none of its points is missing: %s", strings.Join(reasons, "; "))
	}
	return nil
}

func message(err error) string { return status.Convert(err).Message() }
