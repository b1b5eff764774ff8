# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a broker in trouble sets off every alert
    interval: 1m
    input_series:
      - { series: 'up{job="xtomp",instance="a"}', values: 0x20 }
      - { series: 'xtomp_memory_bytes{instance="a"}', values: 70x20 }
      - { series: 'xtomp_memory_limit_bytes{instance="a"}', values: 100x20 }
      - { series: 'xtomp_connections{instance="a"}', values: 90x20 }
      - { series: 'xtomp_connections_limit{instance="a"}', values: 100x20 }
      - { series: 'xtomp_connections_closed_total{instance="a",reason="q flup"}', values: 0+1x20 }
      - { series: 'xtomp_connections_closed_total{instance="a",reason="general"}', values: 0+1x20 }
      - { series: 'xtomp_messages_discarded_total{instance="a"}', values: 0+1x20 }
      - { series: 'xtomp_message_log_lost_total{instance="a"}', values: 0+1x20 }
      - { series: 'xtomp_cluster_connected{instance="a"}', values: 0x20 }
      - { series: 'xtomp_cluster_troubles{instance="a"}', values: 1x20 }
      - { series: 'xtomp_start_time_seconds{instance="a"}', values: 1x15 2x4 }
      - { series: 'xtomp_destination_waiting{instance="a",destination="jobs"}', values: 500x20 }
      - { series: 'xtomp_destination_subscribers{instance="a",destination="jobs"}', values: 0x20 }
      - { series: 'xtomp_destination_oldest_seconds{instance="a",destination="jobs"}', values: 600+60x20 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ value: 12 }]
    alert_rule_test:
      - alertname: XtompQueueStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, destination: jobs }
            exp_annotations: { summary: The oldest message in jobs has been there for 30m 0s. }

  - name: a busy cluster, whose one consumer is on another node, sets off none
    interval: 1m
    input_series:
      - { series: 'up{job="xtomp",instance="a"}', values: 1x20 }
      - { series: 'xtomp_memory_bytes{instance="a"}', values: 50x20 }
      - { series: 'xtomp_memory_limit_bytes{instance="a"}', values: 100x20 }
      - { series: 'xtomp_connections_closed_total{instance="a",reason="disconnect"}', values: 0+100x20 }
      - { series: 'xtomp_cluster_connected{instance="a"}', values: 1x20 }
      - { series: 'xtomp_destination_waiting{instance="a",destination="jobs"}', values: 500x20 }
      - { series: 'xtomp_destination_waiting{instance="b",destination="jobs"}', values: 500x20 }
      - { series: 'xtomp_destination_subscribers{instance="a",destination="jobs"}', values: 0x20 }
      - { series: 'xtomp_destination_subscribers{instance="b",destination="jobs"}', values: 1x20 }
      - { series: 'xtomp_destination_oldest_seconds{instance="a",destination="jobs"}', values: 5x20 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 20m
        exp_samples: []
