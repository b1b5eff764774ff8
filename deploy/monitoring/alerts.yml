# Prometheus alert rules for xtomp. They expect the scrape job to be named xtomp.
# The rules about one destination need `stats on` in its block.
groups:
  - name: xtomp
    rules:
      - alert: XtompDown
        expr: up{job="xtomp"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: XtompMemoryFilling
        # Stored messages are refused from three quarters of the limit on.
        expr: xtomp_memory_bytes / xtomp_memory_limit_bytes > 0.6
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of max_memory."

      - alert: XtompConnectionsFilling
        expr: xtomp_connections / xtomp_connections_limit > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of the connections that it allows."

      - alert: XtompRefusingClients
        expr: increase(xtomp_connections_closed_total{reason=~"q flup|conn flup|dest flup|slow consumer"}[5m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is closing clients with {{ $labels.reason }}."

      - alert: XtompInternalFailure
        expr: increase(xtomp_connections_closed_total{reason="general"}[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has failed a client. Its log has the cause."

      - alert: XtompDiscardingMessages
        expr: increase(xtomp_messages_discarded_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has given up on messages that have no dead_letter."

      - alert: XtompMessageLogIncomplete
        expr: increase(xtomp_message_log_lost_total[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "Messages are missing from the message log of {{ $labels.instance }}."

      - alert: XtompClusterAway
        expr: xtomp_cluster_connected == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach NATS, so shared destinations refuse messages."

      - alert: XtompClusterRefusing
        expr: xtomp_cluster_troubles > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "NATS refuses something that {{ $labels.instance }} needs. Its console and its log say what."

      - alert: XtompRestarted
        expr: changes(xtomp_start_time_seconds[10m]) > 0
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.instance }} has restarted. After a crash, what it stored is gone."

      # Every broker of a cluster reports the whole of a shared queue, but only
      # its own consumers. So these two look at a destination across the job.
      - alert: XtompQueueUnattended
        expr: >-
          max by (job, destination) (xtomp_destination_waiting) > 0
          and sum by (job, destination) (xtomp_destination_subscribers) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} messages wait in {{ $labels.destination }}, and it has no consumer."

      - alert: XtompQueueStale
        expr: max by (job, destination) (xtomp_destination_oldest_seconds) > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The oldest message in {{ $labels.destination }} has been there for {{ $value | humanizeDuration }}."
