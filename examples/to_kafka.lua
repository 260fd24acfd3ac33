-- Sends every point to the buffer's sink as one JSON message, and acknowledges
-- as many points as the broker confirmed. The rest come again in the next call.

local json = require("rapidjson")

local ARRAY = syslib.model.codes.VariantTypes.ARRAY

---@param iter penstock.Iterator
---@param sink penstock.Sink
return function(iter, sink)
  local ids, messages, count = {}, {}, 0
  -- One table for all points: making one costs more than encoding it.
  local point = { id = 0, value = 0, quality = 0, time = 0 }

  for saf_id, prp_id, v, q, t, d in iter() do
    if v == nil or d >= ARRAY then -- the other values need no call
      v = syslib.jsonvalue(v, d)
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
