---@meta
-- What Penstock gives a buffer's script, for the Lua language server. Add this
-- folder to workspace.library. docs/lua.md is the manual.

---@alias penstock.Value nil|boolean|number|string|table

---A path, an object, an object's id or a property's id.
---@alias penstock.Spec string|penstock.Object|integer

---Yields saf_id, prp_id, v, q, t, d and ns.
---@alias penstock.Loop fun(): integer, integer, penstock.Value, integer, integer, integer, integer

---@class penstock.Iterator
---@overload fun(): penstock.Loop
---@field length integer
---@field size integer
---@field state table
---@field replay boolean
---@field epoch integer
---@field compoid integer
---@field sendercompoid integer
---@field senderoid integer
---@field senderaddr integer
---@field consumeraddr integer
---@field ack fun(self: penstock.Iterator, saf_id: integer)
---@field deleteupto fun(self: penstock.Iterator, saf_id: integer)
---@field setaside fun(self: penstock.Iterator, saf_id: integer, reason?: string)
---@field encode fun(self: penstock.Iterator, settings?: penstock.Encoding): penstock.Encoded, integer?

---The properties of docs/formats.md, and where the messages go.
---@class penstock.Encoding
---@field format? "json"|"isa95"|"avro"|"kura_protobuf"|"kura_json"|"kura_raw"
---@field batched? boolean
---@field encoding? "auto"|"json"|"single_object"|"registry"
---@field subject? string
---@field boolean_as_number? boolean
---@field exact_times? boolean
---@field json? table<string, string|boolean>
---@field avro? {schema: string, mapping?: table<string, string>[]}
---@field kura? table<string, string|boolean|table<string, string>>
---@field topic? string
---@field key? string

---@class penstock.Encoded
---@field [integer] penstock.Message?
---@field lastid fun(self: penstock.Encoded, count: integer): integer?
---@operator len: integer

---@class penstock.Message
---@field payload string|number
---@field topic? string
---@field key? string|number
---@field headers? table<string, string|number>

---@alias penstock.Messages (string|number|penstock.Message)[]|penstock.Encoded

---@class penstock.Perf
---@field count integer
---@field acked integer
---@field bytes integer
---@field duration number milliseconds

---@class penstock.Sink
local Sink = {}

---@param messages string|penstock.Messages
---@return boolean ok
---@return string? err
---@return {acked: integer, last_id?: integer} context
function Sink:SEND(messages) end

---@param callback? fun(sink_data: penstock.Messages)
function Sink:SETWRITECALLBACK(callback) end

---@param callback? fun(sink_data: penstock.Messages, sink_perf: penstock.Perf)
function Sink:SETSUCCESSCALLBACK(callback) end

---@param callback? fun(sink_data: penstock.Messages, sink_perf: penstock.Perf, err: string)
function Sink:SETERRORCALLBACK(callback) end

---@param callback? fun(message: string, sink_perf: penstock.Perf)
function Sink:SETLOGCALLBACK(callback) end

---@class penstock.Object
---@field ObjectName string
---@field path fun(self: penstock.Object): string
---@field numid fun(self: penstock.Object): integer
---@field parent fun(self: penstock.Object): penstock.Object?
---@field children fun(self: penstock.Object): penstock.Object[]
---@field child fun(self: penstock.Object, name: string): penstock.Object?
---@field type fun(self: penstock.Object): string
---@field enabled fun(self: penstock.Object): boolean
---@field good fun(self: penstock.Object): boolean
---@field [string] any the object's properties

---@alias penstock.Rows fun(): integer, penstock.Value, integer, integer
---@alias penstock.Raw fun(): penstock.Rows
---@alias penstock.GetRawHistory
---| fun(spec: penstock.Spec, bounds: boolean, from: number, to: number, max?: integer): penstock.Raw, boolean

---@class penstock.Syslib
---@field getvalue fun(spec: penstock.Spec): penstock.Value, integer, integer?
---@field get fun(spec: penstock.Spec): penstock.Value, integer, integer?
---@field setvalue fun(spec: penstock.Spec, v: any, q?: integer, t?: number, d?: integer, ns?: integer): true
---@field set fun(spec: penstock.Spec, v: any, q?: integer, t?: number, d?: integer, ns?: integer): true
---@field getrawhistory penstock.GetRawHistory
---@field getobject fun(spec: penstock.Spec): penstock.Object?
---@field getself fun(): penstock.Object
---@field getselfpath fun(): string
---@field getcorepath fun(spec?: penstock.Spec): string?
---@field getconnectorpath fun(spec?: penstock.Spec): string?
---@field getparentpath fun(spec: penstock.Spec): string?
---@field splitpath fun(path: string): string, string
---@field getpropertyid fun(spec: penstock.Spec, name?: string): integer?
---@field getpropertyname fun(id: integer): string?
---@field now fun(): integer
---@field currenttime fun(): integer
---@field gettime fun(time: number|string): string|integer
---@field gettimeparts fun(ms: number): integer, integer, integer, integer, integer, integer, integer
---@field isgoodstatus fun(q: integer): boolean
---@field isuncertainstatus fun(q: integer): boolean
---@field isbadstatus fun(q: integer): boolean
---@field log fun(level: 1|2|3|4, message: any, details?: any)
---@field sleep fun(ms: number)
---@field uuid fun(): string
---@field enbase64 fun(s: string): string
---@field debase64 fun(s: string): string
---@field jsonvalue fun(v: penstock.Value, d: integer): any
---@field model {codes: table<string, table>}
syslib = {}

inmation = syslib

---Rounds an integer beyond 2^53 to the nearest float.
---@param n number
---@return number
function math.tofloat(n) end
