-- Sends all that it sees of each point as a line, and acknowledges what the broker confirmed.
-- The custom property "lines" says how many lines share a message.
local per_message = tonumber(syslib.getself().custom.properties.lines) or 1

return function(iter, sink)
  if iter.length == 0 then
    return
  end
  local source, before = syslib.getobject(iter.compoid):path(), iter.state.count or 0
  local names, ids, lines, messages = {}, {}, {}, {}
  for saf_id, prp_id, v, q, t, d, ns in iter() do
    names[prp_id] = names[prp_id] or syslib.getobject(prp_id).ObjectName
    ids[#ids + 1] = saf_id
    lines[#lines + 1] = string.format("%s %d %d %d %s %d %d%06d %d %s", source, iter.epoch, saf_id,
      before + #ids, names[prp_id], q, t, ns, d, type(v) == "number" and string.format("%.17g", v) or v)
    if #lines == per_message or #ids == iter.length then
      messages[#messages + 1], lines = table.concat(lines, "\n"), {}
    end
  end
  local sent, cause, result = sink:SEND(messages)
  if result.acked > 0 then
    local count = math.min(result.acked * per_message, #ids)
    iter.state.count = before + count
    iter:ack(ids[count])
  end
  if not sent then
    error(cause)
  end
end
