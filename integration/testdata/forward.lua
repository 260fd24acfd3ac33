-- Sends each point as "epoch saf_id prp_id time value", so that a test can tell
-- a repeat from a second copy, and acknowledges what the broker confirmed.
return function(iter, sink)
  if iter.length == 0 then
    return
  end
  local ids, lines = {}, {}
  for saf_id, prp_id, v, _, t in iter() do
    ids[#ids + 1] = saf_id
    lines[#ids] = string.format("%s %d %d %d %s", iter.epoch, saf_id, prp_id, t, v)
  end
  local sent, cause, result = sink:SEND(lines)
  if result.acked > 0 then
    iter:ack(ids[result.acked])
  end
  if not sent then
    error(cause)
  end
end
