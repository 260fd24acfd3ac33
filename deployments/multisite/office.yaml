# The publisher runs on the master's leader and moves with it, so no site needs to reach Kafka.
objects:
  - path: /System/Core/Kafka
    kind: Connection
    kafka: {bootstrap_servers: "127.0.0.1:9092"}
  - path: /System/Core/ToKafka
    kind: Publisher
    sink:
      kafka: {connection: /System/Core/Kafka, topic: plants}
