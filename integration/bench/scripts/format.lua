-- Formats a message for each point, and sends them. The sums are taken from the topic.

local count = 0

return function(iter, sink)
  local format, messages, n, last = string.format, {}, 0, nil
  for saf_id, prp_id, v, q, t in iter() do
    n = n + 1
    messages[n] = format('{"id":%d,"value":%s,"quality":%d,"time":%d}', prp_id, v, q, t)
    last = saf_id
  end
  if last then
    assert(sink:SEND(messages))
    iter:ack(last)
    count = count + n
    mark(count, 0, 0)
  end
end
