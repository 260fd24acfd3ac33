-- Copies each point to an item of the local core, where a second buffer reads it.

local paths = {}

return function(iter)
  local setvalue, last = syslib.setvalue, nil
  for saf_id, prp_id, v, q, t in iter() do
    local path = paths[prp_id]
    if not path then
      path = "Copies/" .. prp_id
      paths[prp_id] = path
    end
    setvalue(path, v, q, t)
    last = saf_id
  end
  if last then
    iter:ack(last)
  end
end
