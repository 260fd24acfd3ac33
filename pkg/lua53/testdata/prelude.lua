-- Runs before every program, in both runtimes. It hides the differences that
-- docs/lua-language.md lists: how floats print, and what errors add to their reason.

local write = print

local function show(v, depth)
  if type(v) == "number" then
    if v ~= v then
      return "nan"
    elseif math.type(v) == "integer" or v % 1 == 0 and math.abs(v) < 2 ^ 53 then
      return ("%d"):format(v)
    end
    return ("%.17g"):format(v)
  elseif type(v) == "string" then
    return ("%q"):format(v)
  elseif type(v) == "table" and depth < 4 then
    local fields = {}
    for key, value in next, v do
      fields[#fields + 1] = show(key, depth + 1) .. "=" .. show(value, depth + 1)
    end
    table.sort(fields)
    return "{" .. table.concat(fields, " ") .. "}"
  end
  return (v == nil or type(v) == "boolean") and tostring(v) or type(v)
end

function print(...)
  local values = table.pack(...)
  for i = 1, values.n do
    values[i] = show(values[i], 0)
  end
  write(table.concat(values, " "))
end

local function report(ok, ...)
  local message = ...
  if ok or type(message) ~= "string" then
    return print(ok, ...)
  end
  message = message:gsub("(attempt to .- value) %(.*%)$", "%1")
  message = message:gsub("(bad argument #%d+ to )'.-'", "%1f")
  message = message:gsub("number %b() has no", "number has no")
  print(ok, message)
end

function try(f, ...)
  report(pcall(f, ...))
end
