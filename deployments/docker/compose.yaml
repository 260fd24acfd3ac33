# A master, a site's core and a connector. docs/install.md has the first start.
name: penstock

x-node: &node
  image: penstock
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: 15s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

services:
  master:
    <<: *node
    build: {context: ../.., dockerfile: deployments/docker/Dockerfile}
    environment: {PENSTOCK_ADVERTISE: "master:7420", PENSTOCK_HTTP: "0.0.0.0:8420"}
    ports: ["127.0.0.1:7420:7420", "127.0.0.1:8420:8420"]
    volumes: ["master:/data"]
  plant:
    <<: *node
    environment: {PENSTOCK_ADVERTISE: "plant:7420", PENSTOCK_JOIN: "${PLANT_TOKEN:-}"}
    volumes: ["plant:/data"]
  line:
    <<: *node
    command: [connector, run]
    environment: {PENSTOCK_ADVERTISE: "line:7420", PENSTOCK_JOIN: "${LINE_TOKEN:-}"}
    ports: ["127.0.0.1:7422:7420"]
    volumes: ["line:/data"]

volumes: {master: {}, plant: {}, line: {}}
