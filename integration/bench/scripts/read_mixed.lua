-- Reads every point, and acknowledges. A string counts as its length, and a boolean as 0 or 1.

local types = syslib.model.codes.VariantTypes
local count, value_sum, time_sum = 0, 0, 0

return function(iter)
  local origin, values, times, last = ORIGIN, value_sum, time_sum, nil
  local BSTR, BOOL = types.BSTR, types.BOOL
  for saf_id, _, v, _, t, d in iter() do
    if d == BSTR then
      v = #v
    elseif d == BOOL then
      v = v and 1 or 0
    end
    values = values + v
    times = times + (t - origin)
    last = saf_id
  end
  if last then
    iter:ack(last)
    count, value_sum, time_sum = count + #iter, values, times
    mark(count, values, times)
  end
end
