-- Runs programs in the reference interpreter. Standard input holds the prelude
-- and then the programs, each after its length. Their outputs go out the same way.

local function read()
  local length = io.read(4)
  return length and (io.read((string.unpack("<I4", length))) or "")
end

local prelude = read()
for source in read do
  local lines, globals = {}, {}
  for name, value in pairs(_G) do
    globals[name] = value
  end
  globals._G = globals
  globals.print = function(line)
    lines[#lines + 1] = line
  end
  assert(load(prelude, "=prelude", "t", globals))()
  local program, refusal = load(source, "=test", "t", globals)
  if program then
    globals.try(program)
  else
    lines[1] = "refused at " .. refusal:match("^test:%d+")
  end
  io.write(string.pack("<s4", table.concat(lines, "\n")))
end
