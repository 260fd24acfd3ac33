-- Sends the points in a publisher's format, with no Lua for each point, and
-- acknowledges as many as the broker confirmed. The rest come again in the next call.

---@type penstock.Encoding
local FORMAT = {
  format = "json",
  json = { quality_type = "code", timestamp_type = "unix_ms" },
}

---@param iter penstock.Iterator
---@param sink penstock.Sink
return function(iter, sink)
  local messages = iter:encode(FORMAT)
  local ok, err, context = sink:SEND(messages)
  if context.last_id then
    iter:ack(context.last_id)
  end
  if not ok then
    error(err)
  end
end
