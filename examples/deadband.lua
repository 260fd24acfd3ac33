-- Sends a point only if its quality has changed, or its value has moved by
-- more than DEADBAND since the item's last point that was sent. Lists and long
-- strings always pass. The state has room for about 10,000 numeric items of one source.

local json = require("rapidjson")

local DEADBAND = 0.5

---@class Reading
---@field v penstock.Value
---@field q integer

---False for NaN, and for numbers too large to subtract without rounding.
---@param v penstock.Value
---@return boolean
local function measurable(v)
  return type(v) == "number" and -2 ^ 53 < v and v < 2 ^ 53
end

---@param last Reading?
---@param v penstock.Value
---@param q integer
---@return boolean
local function changed(last, v, q)
  if not last or last.q ~= q then
    return true
  end
  if measurable(v) and measurable(last.v) then
    return math.abs(v - last.v) > DEADBAND
  end
  return v ~= last.v
end

---iter.state is small, so a table, which equals nothing, stands for a large value.
---@param v penstock.Value
---@return penstock.Value
local function remembered(v)
  if type(v) == "table" or type(v) == "string" and #v > 100 then
    return {}
  end
  return v
end

---@param iter penstock.Iterator
---@param sink penstock.Sink
return function(iter, sink)
  local confirmed = iter.state --[[@as table<integer, Reading>]]
  local latest = setmetatable({}, { __index = confirmed })
  local messages, passed, last = {}, {}, nil

  for saf_id, prp_id, v, q, t, d in iter() do
    if changed(latest[prp_id], v, q) then
      latest[prp_id] = { v = remembered(v), q = q }
      local value = syslib.jsonvalue(v, d)
      messages[#messages + 1] = json.encode({ id = prp_id, value = value, quality = q, time = t })
      passed[#passed + 1] = { prp_id = prp_id, reading = latest[prp_id], previous_id = last }
    end
    last = saf_id
  end

  -- Only what the broker confirmed goes into the state. The rest comes again,
  -- and must pass the filter again.
  local ok, err, context = sink:SEND(messages)
  for i = 1, context.acked do
    confirmed[passed[i].prp_id] = passed[i].reading
  end
  if not ok then
    last = passed[context.acked + 1].previous_id
  end
  if last then
    iter:ack(last)
  end
  if not ok then
    error(err)
  end
end
