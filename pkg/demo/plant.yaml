objects:
  - path: /System/Core/Plant1
    kind: LocalCore
    archive: none
    data_store_sets:
      - name: cloud
        stores: [/System/Core/Plant1/Peaks]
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
