# For Prometheus's rule_files. Every node of the master shows the same series, hence the max.
groups:
  - name: penstock
    rules:
      - alert: PenstockPointsLost
        expr: max by (source, store) (increase(penstock_points_dropped_total[1h])) > 0
        labels: {severity: critical}
        annotations: {summary: "Points from {{ $labels.source }} for {{ $labels.store }} were dropped"}
      - alert: PenstockMessagesLost
        expr: >-
          max by (path) (increase(penstock_broker_lost_messages_total[1h])) > 0
          or max by (path) (increase(penstock_input_missed_total[1h])) > 0
        labels: {severity: critical}
        annotations: {summary: "Retention deleted messages that were still to be read, at {{ $labels.path }}"}
      - alert: PenstockNotScraped
        # The other rules are silent without figures.
        expr: up{job="penstock"} == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} gives no metrics: it is down, or the token has expired"}
      - alert: PenstockJournalFillingUp
        expr: >-
          max by (path, node) (penstock_journal_bytes / penstock_journal_max_bytes) > 0.8
          or min by (path, node) (penstock_journal_full_in_seconds) < 6 * 3600
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "The journal of {{ $labels.path }} will soon be full"}
      - alert: PenstockNoLeader
        expr: max by (job) (penstock_raft_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The master has no leader, so edits and its stores wait"}
      - alert: PenstockObjectBad
        expr: max by (path, kind) (penstock_state{state="bad"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.kind }} {{ $labels.path }} is bad: ctl status says why"}
      - alert: PenstockNodeOutOfReach
        expr: max by (path, node) (penstock_node_up) == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Node {{ $labels.node }} of {{ $labels.path }} does not answer"}
      - alert: PenstockBacklogOld
        expr: max by (source, store) (penstock_flow_lag_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Points from {{ $labels.source }} have waited over an hour for {{ $labels.store }}"}
      - alert: PenstockSetAside
        expr: max by (path) (penstock_aside_entries) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.path }} has set points or messages aside: see ctl aside list"}
      - alert: PenstockSlowDisk
        expr: histogram_quantile(0.99, max by (path, node, le) (rate(penstock_journal_sync_seconds_bucket[10m]))) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Syncs on {{ $labels.path }} are slow"}
