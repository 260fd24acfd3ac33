package kind

import "penstock/pkg/vqt"

// NoArchive is the value of Common.Archive that keeps only the current value.
const NoArchive = "none"

// Common holds the properties of every kind.
type Common struct {
	Description     string            `json:"description" doc:"What the object is for."`
	DisplayAlias    string            `json:"display_alias" doc:"A label to show in place of the name."`
	Enabled         bool              `json:"enabled" default:"true" doc:"When false, the object and all below it are disabled."`
	Archive         string            `json:"archive" doc:"Data store set for the items at and below this object, or none to keep only current values; inherited when empty."`
	Custom          Custom            `json:"custom" doc:"Your own data, which scripts can read and write."`
	ScriptLibraries map[string]string `json:"script_libraries" doc:"Lua source by name, which scripts at and below this object can require."`
	ISA95           *ISA95            `json:"isa95" doc:"The object's place in the equipment hierarchy, which holds for the items at and below it."`
}

// Base implements Spec.
func (c *Common) Base() *Common { return c }

// ISA95 places an object in the equipment hierarchy.
type ISA95 struct {
	Level      string `json:"level" required:"true" enum:"enterprise,site,area,process_cell,production_unit,production_line,storage_zone,unit,work_cell,storage_unit,equipment_module,control_module" doc:"What the object stands for."`
	ExportName string `json:"export_name" doc:"Name to publish for the level in place of the object's own."`
	ID         string `json:"id" doc:"Identifier to publish for a site, work unit, equipment module or control module."`
}

// Custom is data that means nothing to Penstock.
type Custom struct {
	String     string            `json:"string" doc:"Free text."`
	Properties map[string]string `json:"properties" doc:"Texts by name."`
	Tables     map[string]Table  `json:"tables" doc:"Tables by name, each a list of rows that map a column to a value."`
}

// Table is a list of rows. A cell is any JSON value, with numbers as json.Number.
type Table = []map[string]any

// Folder is the spec of a folder and of a data store group.
type Folder struct {
	Common
}

// Item is a tag.
type Item struct {
	Common
	// Type is vqt.Null if none is declared.
	Type  vqt.Type `json:"type" doc:"Declared type of the values, such as float32 or int16[]."`
	Units string   `json:"units" doc:"Engineering units."`
}
