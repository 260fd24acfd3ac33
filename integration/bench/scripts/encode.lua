-- Has the iterator encode all points, and sends them. The sums are taken from the topic.

local count = 0

return function(iter, sink)
  local messages, last = iter:encode(FORMAT)
  if last then
    assert(sink:SEND(messages))
    iter:ack(last)
    count = count + #iter
    mark(count, 0, 0)
  end
end
