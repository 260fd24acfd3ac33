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
          files: ["**/pkg/{journal,vqt,kind,schema}/**", "!$test"]
          allow: [penstock/pkg/journal, penstock/pkg/vqt, penstock/pkg/kind, penstock/pkg/schema]
          deny:
            - {pkg: penstock/pkg/, desc: the ground layer imports nothing above it}
        domain:
          list-mode: lax
          files: ["**/pkg/{ingest,flow,consume,model}/**", "**/pkg/sink/*.go", "!$test"]
          deny:
            - {pkg: penstock/pkg/script, desc: the domain imports no adapter}
            - {pkg: penstock/pkg/sink/, desc: the domain imports no adapter}
            - {pkg: penstock/pkg/cluster, desc: the domain imports no adapter}
            - {pkg: penstock/pkg/link, desc: the domain imports no adapter}
            - {pkg: penstock/pkg/identity, desc: the domain imports no adapter}
        below-objects:
          list-mode: lax
          files:
            - "**/pkg/{ingest,flow,consume,model,sink,script,payload,pointfile,cluster,link,identity}/**"
            - "!$test"
          deny:
            - {pkg: penstock/pkg/buffer, desc: objects stand above adapters and the domain}
            - {pkg: penstock/pkg/publisher, desc: objects stand above adapters and the domain}
            - {pkg: penstock/pkg/archive, desc: objects stand above adapters and the domain}
            - {pkg: penstock/pkg/broker, desc: objects stand above adapters and the domain}
            - {pkg: penstock/pkg/input, desc: objects stand above adapters and the domain}
            - {pkg: penstock/pkg/api, desc: faces stand above adapters and the domain}
            - {pkg: penstock/pkg/console, desc: faces stand above adapters and the domain}
        below-assembly:
          list-mode: lax
          files: ["**/pkg/**", "!**/pkg/{node,cli,demo}/**", "!$test"]
          deny:
            - {pkg: penstock/pkg/node, desc: only commands import the assembly}
            - {pkg: penstock/pkg/cli$, desc: only commands import the assembly}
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
