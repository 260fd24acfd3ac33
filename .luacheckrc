std = "lua53"
read_globals = { "syslib", "inmation", math = { fields = { "tofloat" } } }
max_line_length = 110

-- Declarations for editors: they define the globals, and have no bodies.
files["examples/types"] = { globals = { "syslib", "inmation", "math" }, unused = false, unused_args = false }
