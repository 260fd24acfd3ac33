objects:
  - path: /System/Core/Production
    kind: Archive
    retention: 1h
  - path: /System/Core/Plant1
    kind: LocalCore
    archive: none
    data_store_sets:
      - name: cloud
        stores: [/System/Core/Plant1/Peaks, /System/Core/Plant1/ToBroker, /System/Core/Production]
  - path: /System/Core/Plant1/Line3
    kind: Connector
    archive: cloud
  - path: /System/Core/Plant1/Line3/Pumps
    kind: Simulator
    items: 100
    interval: 100ms
  - path: /System/Core/Plant1/Peaks
    kind: Buffer
    description: Keeps each item's highest value, in an item of the same name below Highest.
    script: |
      local iter = ...
      local peaks, last = iter.state, nil
      for saf_id, prp_id, v, q, t in iter() do
        if type(v) == "number" and v > (peaks[prp_id] or -math.huge) then
          peaks[prp_id] = v
          syslib.setvalue("Highest/" .. syslib.getobject(prp_id).ObjectName, v, q, t)
        end
        last = saf_id
      end
      if last then
        iter:ack(last)
      end
  - path: /System/Core/Plant1/ToBroker
    kind: Publisher
    description: Sends each point as JSON, to a topic for its item.
    batched: false
    sink:
      mqtt: {connection: /System/Core/Plant1/Broker, topic: "plant/{name}"}
  - path: /System/Core/Plant1/Broker
    kind: Broker
    listen: 127.0.0.1:1883
    allow_anonymous: true
    journal: {max_size: 1GiB}
  - path: /System/Core/Plant1/Broker/Plant
    kind: Topic
    mqtt_topic: plant/+
    source_payload_format: json
    retention_period: 10
    retention_unit: minute
