# Two sites below one master. Each keeps its own points until Kafka has them.
objects:
  - path: /System/Core/North
    kind: LocalCore
    data_store_sets:
      - name: cloud
        stores: [/System/Core/ToKafka, /System/Core/Production]
  - path: /System/Core/North/Line1
    kind: Connector
    archive: cloud
  - path: /System/Core/North/Line1/Pumps
    kind: Simulator
    items: 20

  - path: /System/Core/South
    kind: LocalCore
    link: {max_bandwidth: 100kB}
    data_store_sets:
      - name: cloud
        stores: [/System/Core/ToKafka, /System/Core/Production]
  - path: /System/Core/South/Line1
    kind: Connector
    archive: cloud
  - path: /System/Core/South/Line1/Tanks
    kind: Simulator
    items: 20
    pattern: sine
