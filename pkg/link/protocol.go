package link

import (
	"fmt"

	"google.golang.org/grpc/metadata"
)

// protocolHeader carries each end's Protocols when a link starts. Its form can never change.
const protocolHeader = "penstock-protocols"

// Protocols is a range of versions of what nodes say to each other.
type Protocols struct{ Oldest, Newest uint32 }

// Spoken is the range of this release.
func Spoken() Protocols { return Protocols{1, 1} }

func (p Protocols) String() string {
	if p.Oldest == p.Newest {
		return fmt.Sprint(p.Newest)
	}
	return fmt.Sprintf("%d to %d", p.Oldest, p.Newest)
}

// Header states the range to the other end.
func (p Protocols) Header() metadata.MD {
	return metadata.Pairs(protocolHeader, fmt.Sprintf("%d-%d", p.Oldest, p.Newest))
}

// Agree gives the newest version that the other end's header has too. The error names both nodes, and which to upgrade.
func (p Protocols) Agree(header metadata.MD, self, other string) (uint32, error) {
	var theirs Protocols
	if stated := header.Get(protocolHeader); len(stated) > 0 {
		if _, err := fmt.Sscanf(stated[0], "%d-%d", &theirs.Oldest, &theirs.Newest); err != nil {
			return 0, fmt.Errorf("%s states its protocols as %.40q, which is no range", other, stated[0])
		}
	}
	if version := min(p.Newest, theirs.Newest); version >= max(p.Oldest, theirs.Oldest) {
		return version, nil
	}
	older := other
	if p.Newest < theirs.Newest {
		older = self
	}
	return 0, fmt.Errorf("%s speaks protocol %s and %s speaks %s: upgrade %s", other, theirs, self, p, older)
}
