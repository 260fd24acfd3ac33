version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    misspell:
      ignore-rules: [mosquitto]
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point down the layers of docs/architecture.md, or along one.
    depguard:
      rules:
        ground:
          list-mode: lax
          files: ["**/pkg/{journal,vqt,kind,schema,timing,wake,release,client}/**", "!$test"]
          allow: [penstock/pkg/journal, penstock/pkg/vqt, penstock/pkg/kind, penstock/pkg/schema, penstock/pkg/timing, penstock/pkg/wake, penstock/pkg/release, penstock/pkg/client]
          deny:
            - {pkg: penstock/pkg/, desc: the ground layer imports nothing above it}
        domain:
          list-mode: lax
          files: ["**/pkg/{ingest,flow,consume,model,sink}/*.go", "!$test"]
          allow: [penstock/pkg/journal, penstock/pkg/vqt, penstock/pkg/kind, penstock/pkg/schema, penstock/pkg/timing, penstock/pkg/wake, penstock/pkg/release, penstock/pkg/client, penstock/pkg/ingest, penstock/pkg/flow, penstock/pkg/consume, penstock/pkg/model$, penstock/pkg/sink$]
          deny:
            - {pkg: penstock/pkg/, desc: the domain imports nothing above it}
        adapters:
          list-mode: lax
          files:
            - "**/pkg/{script,lua53,sink,aside,push,wire,payload,pointfile,model,datafolder,cluster,link,identity}/**"
            - "!$test"
          deny:
            - {pkg: penstock/pkg/actor, desc: objects stand above adapters}
            - {pkg: penstock/pkg/store, desc: objects stand above adapters}
            - {pkg: penstock/pkg/buffer, desc: objects stand above adapters}
            - {pkg: penstock/pkg/publisher, desc: objects stand above adapters}
            - {pkg: penstock/pkg/archive, desc: objects stand above adapters}
            - {pkg: penstock/pkg/broker, desc: objects stand above adapters}
            - {pkg: penstock/pkg/topic, desc: objects stand above adapters}
            - {pkg: penstock/pkg/input, desc: objects stand above adapters}
        below-faces:
          list-mode: lax
          files: ["**/pkg/**", "!**/pkg/{api,master,status,console,node,demo,cli,program}/**", "!$test"]
          deny:
            - {pkg: penstock/pkg/api, desc: faces stand above objects}
            - {pkg: penstock/pkg/master, desc: faces stand above objects}
            - {pkg: penstock/pkg/status, desc: faces stand above objects}
            - {pkg: penstock/pkg/console, desc: faces stand above objects}
        below-assembly:
          list-mode: lax
          files: ["**/pkg/**", "!**/pkg/{node,demo,cli,program}/**", "!$test"]
          deny:
            - {pkg: penstock/pkg/node, desc: only commands import the assembly}
            - {pkg: penstock/pkg/demo, desc: only commands import the assembly}
            - {pkg: penstock/pkg/cli$, desc: only commands import the assembly}
            - {pkg: penstock/pkg/program, desc: only commands import the assembly}
        client:
          list-mode: lax
          files: ["**/pkg/client/**", "!$test"]
          deny:
            - {pkg: penstock/pkg/, desc: "the client is promised to outside programs, so it imports only proto"}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [penstock]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
