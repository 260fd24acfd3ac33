package kind

// The values of Payload.Format.
const (
	FormatJSON         = "json"
	FormatISA95        = "isa95"
	FormatAvro         = "avro"
	FormatKuraProtobuf = "kura_protobuf"
	FormatKuraJSON     = "kura_json"
	FormatKuraRaw      = "kura_raw"
)

// The values of Payload.Encoding.
const (
	EncodingAuto         = "auto"
	EncodingJSON         = "json"
	EncodingSingleObject = "single_object"
	EncodingRegistry     = "registry"
)

// Payload says how points become messages. A kind embeds it, and payload.Check
// holds the rules that span its fields.
type Payload struct {
	Format          string      `json:"format" default:"json" enum:"json,isa95,avro,kura_protobuf,kura_json,kura_raw" doc:"Shape of the messages."`
	Batched         bool        `json:"batched" default:"true" doc:"Puts many points in a message, in the formats json, kura_protobuf and kura_json."`
	Encoding        string      `json:"encoding" default:"auto" enum:"auto,json,single_object,registry" doc:"How the formats json, isa95 and avro are written; auto is registry if the sink has one, else single_object for avro and json for the others."`
	Subject         string      `json:"subject" doc:"Subject of the schema in the registry; when empty, the topic followed by -value."`
	BooleanAsNumber bool        `json:"boolean_as_number" doc:"Publishes boolean values as 1 and 0."`
	ExactTimes      bool        `json:"exact_times" doc:"Sets aside a point whose time is finer than the format's timestamp, which otherwise cuts it short."`
	JSON            *JSONFormat `json:"json" doc:"Fields of the format json."`
	Avro            *AvroFormat `json:"avro" doc:"Schema of the format avro, and what fills it."`
	Kura            *KuraFormat `json:"kura" doc:"Contents of the Kura formats."`
}

// JSONFormat names and shapes the fields of the default format.
type JSONFormat struct {
	ValuesField      string `json:"values_field" default:"values" doc:"Name of the array of points."`
	IDField          string `json:"id_field" default:"id" doc:"Name of the field for the tag id; several names between | take the parts of an id that is divided likewise."`
	ValueField       string `json:"value_field" default:"value" doc:"Name of the field for the value."`
	IncludeQuality   bool   `json:"include_quality" default:"true" doc:"Gives each point's quality."`
	QualityField     string `json:"quality_field" default:"quality" doc:"Name of the field for the quality."`
	QualityType      string `json:"quality_type" default:"boolean" enum:"boolean,code" doc:"Whether the quality is true for good and false otherwise, or the OPC UA status code."`
	IncludeTimestamp bool   `json:"include_timestamp" default:"true" doc:"Gives each point's time."`
	TimestampField   string `json:"timestamp_field" default:"timestamp" doc:"Name of the field for the time."`
	TimestampType    string `json:"timestamp_type" default:"iso8601" enum:"iso8601,unix,unix_ms,ticks,custom" doc:"How the time is written, always in UTC."`
	TimestampFormat  string `json:"timestamp_format" doc:"A .NET format string for the type custom; when empty, yyyy-MM-dd HH:mm:ss.ffffff."`
}

// AvroFormat is a user's schema for one point.
type AvroFormat struct {
	Schema  string         `json:"schema" required:"true" doc:"Avro schema of a record, as JSON text."`
	Mapping []FieldMapping `json:"mapping" doc:"What fills each field; a field that is not listed is null, or failing that its default."`
}

// FieldMapping fills one field of a schema.
type FieldMapping struct {
	Field           string `json:"field" required:"true" doc:"Name of the field, with dots to reach into records."`
	Source          string `json:"source" required:"true" enum:"value,timestamp,tag_name,tag_path,group_path,tag_id,quality,quality_code,quality_severity,data_type,units,description,source_protocol,property,metadata,hierarchy,constant,system_timestamp,uuid,ignore" doc:"What fills the field."`
	Property        string `json:"property" doc:"For the source property, a name in the item's custom.properties."`
	Level           string `json:"level" enum:"enterprise,site,site_id,area,work_center,work_center_type,work_unit,work_unit_type,work_unit_id,equipment_module,equipment_module_id,control_module,control_module_id,group_path" doc:"For the source hierarchy, the part of it."`
	Constant        string `json:"constant" doc:"For the source constant, the value as text."`
	Render          string `json:"render" default:"as_is" enum:"as_is,string,number,integer,boolean,zero_one,words,iso8601,unix,unix_ms,ticks,custom" doc:"How the source is written; iso8601 and those after it are for timestamps."`
	TimestampFormat string `json:"timestamp_format" doc:"A .NET format string for the rendering custom; when empty, yyyy-MM-dd HH:mm:ss.ffffff."`
	TrueWord        string `json:"true_word" doc:"For the rendering words, the text for true."`
	FalseWord       string `json:"false_word" doc:"For the rendering words, the text for false."`
}

// KuraFormat says what goes into a Kura payload.
type KuraFormat struct {
	PublishMetrics  bool          `json:"publish_metrics" default:"true" doc:"When false, points that would be metrics are filtered."`
	PublishPosition bool          `json:"publish_position" default:"true" doc:"When false, the points of the position's items are filtered."`
	Position        *KuraPosition `json:"position" doc:"Items that supply the position."`
	Body            string        `json:"body" doc:"Full path of the item whose string or bytes are the body; for kura_raw, every item when empty."`
	Gzip            bool          `json:"gzip" default:"true" doc:"Compresses kura_protobuf over MQTT where that makes it shorter."`
}

// KuraPosition names items by their full paths.
type KuraPosition struct {
	Latitude   string `json:"latitude" required:"true" doc:"Full path of the item with the latitude."`
	Longitude  string `json:"longitude" required:"true" doc:"Full path of the item with the longitude."`
	Altitude   string `json:"altitude" doc:"Full path of the item with the altitude."`
	Precision  string `json:"precision" doc:"Full path of the item with the dilution of precision."`
	Heading    string `json:"heading" doc:"Full path of the item with the heading."`
	Speed      string `json:"speed" doc:"Full path of the item with the speed."`
	Satellites string `json:"satellites" doc:"Full path of the item with the number of satellites."`
	Status     string `json:"status" doc:"Full path of the item with the receiver's status."`
}
