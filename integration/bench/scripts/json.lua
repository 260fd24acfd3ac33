-- Encodes each point as JSON, and sends them. The sums are taken from the topic.

local json = require("rapidjson")
local count = 0

return function(iter, sink)
  local encode, messages, n, last = json.encode, {}, 0, nil
  for saf_id, prp_id, v, q, t in iter() do
    n = n + 1
    messages[n] = encode({ id = prp_id, value = v, quality = q, time = t })
    last = saf_id
  end
  if last then
    assert(sink:SEND(messages))
    iter:ack(last)
    count = count + n
    mark(count, 0, 0)
  end
end
