-- Writes each item's mean for every minute, stamped with the minute's start.
--
-- The open windows live in iter.state, so every point is acknowledged at once
-- and still counts exactly once, whenever the host is killed. After a crash a
-- mean may be written twice, with the same value and time.
-- The state has room for about 4,000 items of one source.

local WINDOW = 60 * 1000 -- milliseconds
local OUTPUT = "Means" -- a folder on this component, whose archive must not lead back here

---@class Window
---@field start integer
---@field sum number
---@field count integer
---@field written boolean the mean so far has been written

---Line3's item pump1/flow has its means in Means/Line3/pump1/flow.
---@param source integer
---@param prp_id integer
---@return string
local function output_of(source, prp_id)
  local item = syslib.getobject(prp_id)
  if not item then
    return ("%s/removed/%d"):format(OUTPUT, prp_id)
  end
  return OUTPUT .. item:path():sub(#syslib.getparentpath(source) + 1)
end

---@param source integer
---@param prp_id integer
---@param window Window
local function write(source, prp_id, window)
  if not window.written then
    syslib.setvalue(output_of(source, prp_id), window.sum / window.count, 0, window.start)
    window.written = true
  end
end

---@param iter penstock.Iterator
return function(iter)
  local windows = iter.state --[[@as table<integer, Window>]]

  -- The source is quiet, so no later point will close its windows. They stay
  -- in the state: a straggler corrects the mean instead of replacing it.
  if iter.length == 0 then
    local now = syslib.now()
    for prp_id, window in pairs(windows) do
      if now >= window.start + WINDOW then
        write(iter.compoid, prp_id, window)
      end
    end
    return
  end

  local last
  for saf_id, prp_id, v, q, t in iter() do
    last = saf_id
    if type(v) == "number" and math.abs(v) < math.huge and syslib.isgoodstatus(q) then
      v = math.tofloat(v) -- a mean may round an integer beyond 2^53
      local start, window = t - t % WINDOW, windows[prp_id]
      if not window or start > window.start then
        if window then
          write(iter.compoid, prp_id, window)
        end
        windows[prp_id] = { start = start, sum = v, count = 1, written = false }
      elseif start == window.start then
        window.sum = math.tofloat(window.sum + v)
        window.count, window.written = window.count + 1, false
      else
        iter:setaside(saf_id, "its window was closed by a later point")
      end
    end
  end
  iter:ack(last)
end
