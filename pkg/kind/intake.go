package kind

// Intake holds the properties that every input has.
type Intake struct {
	MaxSetAside int `json:"max_set_aside" default:"10000" min:"0" max:"1000000" doc:"Most messages that may be set aside at one time. Beyond it the input waits and turns bad."`
}

// AsideLimit is MaxSetAside, for whoever has only a Spec.
func (i Intake) AsideLimit() int { return i.MaxSetAside }
