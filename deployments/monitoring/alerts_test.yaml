# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: each rule fires for the faulty series, and for no sound one
    interval: 1m
    input_series:
      - {series: 'up{job="penstock",instance="down"}', values: 0x30}
      - {series: 'up{job="penstock",instance="up"}', values: 1x30}
      - {series: 'penstock_points_dropped_total{source="s",store="losing"}', values: 0x10 3x20}
      - {series: 'penstock_points_dropped_total{source="s",store="lost long ago"}', values: 3x30}
      - {series: 'penstock_broker_lost_messages_total{path="broker"}', values: 0x10 1x20}
      - {series: 'penstock_input_missed_total{path="input"}', values: 0x10 1x20}
      - {series: 'penstock_input_missed_total{path="sound"}', values: 0x30}
      - {series: 'penstock_journal_bytes{path="broker"}', values: 81x30}
      - {series: 'penstock_journal_max_bytes{path="broker"}', values: 100x30}
      - {series: 'penstock_journal_bytes{path="sound",node="1"}', values: 79x30}
      - {series: 'penstock_journal_max_bytes{path="sound",node="1"}', values: 100x30}
      - {series: 'penstock_journal_full_in_seconds{path="growing",node="1"}', values: 3600x30}
      - {series: 'penstock_journal_full_in_seconds{path="sound",node="1"}', values: 86400x30}
      - {series: 'penstock_raft_leader{job="leaderless",node="1"}', values: 0x30}
      - {series: 'penstock_raft_leader{job="sound",node="1"}', values: 0x30}
      - {series: 'penstock_raft_leader{job="sound",node="2"}', values: 1x30}
      - {series: 'penstock_state{path="failing",kind="Buffer",state="bad"}', values: 1x30}
      - {series: 'penstock_state{path="only just",kind="Buffer",state="bad"}', values: 0x27 1x2}
      - {series: 'penstock_node_up{path="gone",node="1"}', values: 0x30}
      - {series: 'penstock_node_up{path="half seen",node="1",instance="a"}', values: 0x30}
      - {series: 'penstock_node_up{path="half seen",node="1",instance="b"}', values: 1x30}
      - {series: 'penstock_flow_lag_seconds{source="s",store="behind"}', values: 3000+60x30}
      - {series: 'penstock_flow_lag_seconds{source="s",store="sound"}', values: 0+60x30}
      - {series: 'penstock_aside_entries{path="holding"}', values: 1x30}
      - {series: 'penstock_aside_entries{path="replayed"}', values: 1x10 0x20}
      - {series: 'penstock_journal_sync_seconds_bucket{path="slow",node="1",le="0.25"}', values: 0+90x30}
      - {series: 'penstock_journal_sync_seconds_bucket{path="slow",node="1",le="1"}', values: 0+100x30}
      - {series: 'penstock_journal_sync_seconds_bucket{path="slow",node="1",le="+Inf"}', values: 0+100x30}
      - {series: 'penstock_journal_sync_seconds_bucket{path="sound",node="1",le="0.25"}', values: 0+100x30}
      - {series: 'penstock_journal_sync_seconds_bucket{path="sound",node="1",le="+Inf"}', values: 0+100x30}
    promql_expr_test:
      - expr: sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {value: 1, labels: '{alertname="PenstockNotScraped",job="penstock",instance="down"}'}
          - {value: 1, labels: '{alertname="PenstockPointsLost",source="s",store="losing"}'}
          - {value: 1, labels: '{alertname="PenstockMessagesLost",path="broker"}'}
          - {value: 1, labels: '{alertname="PenstockMessagesLost",path="input"}'}
          - {value: 1, labels: '{alertname="PenstockJournalFillingUp",path="broker"}'}
          - {value: 1, labels: '{alertname="PenstockJournalFillingUp",path="growing",node="1"}'}
          - {value: 1, labels: '{alertname="PenstockNoLeader",job="leaderless"}'}
          - {value: 1, labels: '{alertname="PenstockObjectBad",path="failing",kind="Buffer"}'}
          - {value: 1, labels: '{alertname="PenstockNodeOutOfReach",path="gone",node="1"}'}
          - {value: 1, labels: '{alertname="PenstockBacklogOld",source="s",store="behind"}'}
          - {value: 1, labels: '{alertname="PenstockSetAside",path="holding"}'}
          - {value: 1, labels: '{alertname="PenstockSlowDisk",path="slow",node="1"}'}
