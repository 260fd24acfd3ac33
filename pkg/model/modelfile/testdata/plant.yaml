# A site with one line, sent to Kafka.
objects:
  - path: /System/Core/Plant1
    kind: LocalCore
    description: "Werk Süd, hall 2"
    data_store_sets:
      - name: cloud
        stores: [/System/Core/Plant1/ToKafka]
  - path: /System/Core/Plant1/Line3
    kind: Connector
    archive: cloud
    journal: {max_size: 20GiB}
  - path: /System/Core/Plant1/Line3/pump1/temperature
    kind: Item
    type: float32
    units: °C
    enabled: true
  - path: /System/Core/Plant1/ToKafka
    kind: Buffer
    script_file: send.lua # beside this file
    limits: {latency: 1s, min_items: 1, min_size: 0, max_items: 1000000, max_size: 16MiB}
    processing:
      parallel: false
      retry_latency: 5s
    sink:
      kafka:
        bootstrap_servers: "127.0.0.1:9092"
        topic: plant1
        properties:
          linger.ms: 5
