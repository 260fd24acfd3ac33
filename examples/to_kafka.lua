-- Sends every point to the buffer's sink as one JSON message, and acknowledges
-- as many points as the broker confirmed. The rest come again in the next call.

local json = require("rapidjson")

---@param iter penstock.Iterator
---@param sink penstock.Sink
return function(iter, sink)
  local ids, messages, count = {}, {}, 0
  local point = {} -- one table for all: making one costs more than encoding it

  for saf_id, prp_id, v, q, t in iter() do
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
