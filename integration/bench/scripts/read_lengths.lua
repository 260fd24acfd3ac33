-- Reads every point, and acknowledges. A string or an array counts as its length.

local count, value_sum, time_sum = 0, 0, 0

return function(iter)
  local origin, values, times, last = ORIGIN, value_sum, time_sum, nil
  for saf_id, _, v, _, t in iter() do
    values = values + #v
    times = times + (t - origin)
    last = saf_id
  end
  if last then
    iter:ack(last)
    count, value_sum, time_sum = count + #iter, values, times
    mark(count, values, times)
  end
end
