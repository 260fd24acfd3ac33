-- Sends every point with its item's path and units, keyed by the path.
--
-- An item's definition travels ahead of its points, so looking it up needs no
-- network call, even on a site that is cut off from the master.

local json = require("rapidjson")

---@class Label
---@field path string
---@field units string

---@param prp_id integer
---@return Label
local function label_of(prp_id)
  local item = syslib.getobject(prp_id & ~0xffff)
  if not item then
    return { path = ("removed/%d"):format(prp_id), units = "" }
  end
  return { path = item:path(), units = item.units }
end

---@param iter penstock.Iterator
---@param sink penstock.Sink
return function(iter, sink)
  -- Kept for one call only, so that a renamed item shows its new path in the next.
  local labels = {} ---@type table<integer, Label>
  local ids, messages = {}, {}
  local point = { item = "", units = "", value = 0, quality = 0, time = "" }

  for saf_id, prp_id, v, q, t, d in iter() do
    local label = labels[prp_id] or label_of(prp_id)
    labels[prp_id] = label
    ids[#ids + 1] = saf_id
    point.item, point.units = label.path, label.units
    point.value, point.quality, point.time = syslib.jsonvalue(v, d), q, syslib.gettime(t)
    messages[#ids] = { key = label.path, payload = json.encode(point) }
  end

  local ok, err, context = sink:SEND(messages)
  if context.acked > 0 then
    iter:ack(ids[context.acked])
  end
  if not ok then
    error(err)
  end
end
