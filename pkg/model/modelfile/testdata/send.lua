local iter, sink = ...
for saf_id, _, v in iter() do
	assert(sink:SEND(tostring(v)))
	iter:ack(saf_id)
end
