-- Sends every point to the buffer's sink as one JSON message, and acknowledges
-- as many points as the broker confirmed. The rest come again in the next call.

local json = require("rapidjson")

local ARRAY = syslib.model.codes.VariantTypes.ARRAY
local LIST_OF_BYTES = ARRAY + syslib.model.codes.VariantTypes.VARIANT

---JSON cannot hold bytes, so they go as base64.
---@param v any bytes or a list
---@param d integer
---@return string|table
local function encodable(v, d)
  if type(v) == "string" then
    return syslib.enbase64(v)
  end
  if d == LIST_OF_BYTES then
    for i, bytes in ipairs(v) do
      v[i] = syslib.enbase64(bytes)
    end
  end
  return v
end

---@param iter penstock.Iterator
---@param sink penstock.Sink
return function(iter, sink)
  local ids, messages, count = {}, {}, 0
  -- One table for all points: making one costs more than encoding it.
  local point = { id = 0, value = 0, quality = 0, time = 0 }

  for saf_id, prp_id, v, q, t, d in iter() do
    if v == nil then
      v = json.null
    elseif d >= ARRAY then
      v = encodable(v, d)
    end
    point.id, point.value, point.quality, point.time = prp_id, v, q, t
    count = count + 1
    ids[count], messages[count] = saf_id, json.encode(point)
  end

  local ok, err, context = sink:SEND(messages)
  if context.acked > 0 then
    iter:ack(ids[context.acked])
  end
  if not ok then
    error(err)
  end
end
