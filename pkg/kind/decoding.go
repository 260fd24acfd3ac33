package kind

// The values of Decoding.ValueType and KeyDecoding.KeyType.
const (
	TypeAuto         = "auto"
	TypeBytes        = "bytes"
	TypeString       = "string"
	TypeNumber       = "number"
	TypeShort        = "short"
	TypeInt          = "int"
	TypeLong         = "long"
	TypeFloat        = "float"
	TypeDouble       = "double"
	TypeJSON         = "json"
	TypeAvro         = "avro"
	TypeKuraProtobuf = "kura_protobuf"
)

// The values of Decoding.Format, besides those of a publisher.
const (
	FormatAuto    = "auto"
	FormatMembers = "members"
)

// Decoding says how messages become points. A kind embeds it, and decode.Check
// holds the rules that span its fields.
type Decoding struct {
	ValueType   string         `json:"value_type" default:"auto" enum:"auto,bytes,string,number,short,int,long,float,double,json,avro,kura_protobuf" doc:"Type of the messages; short to double are big-endian, number is text, and auto takes JSON, Avro, or else the number, boolean or string that the text spells."`
	Item        string         `json:"item" doc:"Item for a message's value, or above its members: a full path, or one below this object. May hold {topic}, {topic:2}, {topic:3-}, {key}, {key.member} and {key_path}; {topic} when empty."`
	Format      string         `json:"format" default:"auto" enum:"auto,members,json,isa95,avro,kura_json" doc:"Shape of JSON and Avro messages: members become child items, the others are a publisher's formats, and auto tells them apart."`
	StripPrefix string         `json:"strip_prefix" doc:"Path to take off the start of tag ids that are paths; the rest goes below item."`
	Members     *MembersFormat `json:"members" doc:"Members with a special meaning, in the format members."`
	JSON        *JSONFormat    `json:"json" doc:"Fields of the format json, as its publisher has them."`
	Avro        *AvroFormat    `json:"avro" doc:"Schema of single-object messages; with a mapping, the format avro as its publisher has it."`
	Kura        *KuraDecoding  `json:"kura" doc:"Items for the parts of a Kura payload."`
	MaxPoints   int            `json:"max_points" default:"65536" min:"1" max:"1000000" doc:"Most points that one message may give; one with more is set aside."`
	MaxItems    int            `json:"max_items" default:"100000" min:"1" max:"10000000" doc:"Most items that the messages may name in all; one that names more is set aside."`
}

// MembersFormat names members of a message, with / to reach into objects.
type MembersFormat struct {
	Time       string `json:"time" doc:"Member that gives the points' time."`
	TimeType   string `json:"time_type" default:"auto" enum:"auto,iso8601,unix,unix_ms,unix_us,unix_ns,ticks,custom" doc:"How the time is written; auto takes ISO 8601, and tells a number's unit by its size."`
	TimeFormat string `json:"time_format" doc:"A .NET format string for the type custom; when empty, yyyy-MM-dd HH:mm:ss.ffffff."`
	TimeZone   string `json:"time_zone" doc:"Zone of times that name none, such as UTC or Europe/Berlin; when empty, their messages are set aside."`
	Quality    string `json:"quality" doc:"Member that gives the points' quality: a boolean, an OPC UA status code, or good, uncertain or bad."`
	ID         string `json:"id" doc:"Member that names an item below item, to take its place."`
	Value      string `json:"value" doc:"Member that holds the data; all others are then ignored."`
}

// KuraDecoding says which items a Kura payload feeds. Its paths are read as tag ids are.
type KuraDecoding struct {
	Position       *KuraPosition `json:"position" doc:"Items for the position, as its publisher has them; the rest go below position."`
	Body           string        `json:"body" doc:"Full path of the item for the body, as its publisher has it; body when empty."`
	QualityMetrics string        `json:"quality_metrics" default:"auto" enum:"auto,all,none" doc:"Which integer metrics named x_quality are the quality of x; auto takes those that cannot well be measurements."`
}

// KeyDecoding says how the keys of records are read.
type KeyDecoding struct {
	KeyType   string `json:"key_type" enum:"bytes,string,short,int,long,float,double,json,avro" doc:"Type of the keys; a record with another is set aside. When empty, a key is a string, and is read only if item uses it."`
	KeySchema string `json:"key_schema" doc:"Avro schema of single-object keys, as JSON text."`
}
