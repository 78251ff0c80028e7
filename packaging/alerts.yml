groups:
  - name: gcprobe
    rules:
      - alert: GcprobeLongPauses
        expr: histogram_quantile(0.99, sum by (instance, watch, le) (rate(gcprobe_gc_pause_seconds_bucket[5m]))) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The 99th percentile of {{ $labels.watch }}'s GC pauses is {{ $value | humanizeDuration }}."
      - alert: GcprobeHighGcShare
        expr: >
          sum by (instance, watch, runtime) (rate(gcprobe_gc_pause_seconds_sum[5m]))
          / sum by (instance, watch, runtime) (rate(gcprobe_watched_seconds_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "GC stops {{ $labels.watch }} for {{ $value | humanizePercentage }} of the time."
      - alert: GcprobeHighProbeCost
        expr: >
          sum by (instance, watch) (rate(gcprobe_probe_cost_seconds_total[5m]))
          / sum by (instance, watch) (rate(gcprobe_watched_seconds_total[5m])) > 0.02
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Probes take {{ $value | humanizePercentage }} of a core from each target of {{ $labels.watch }}."
      - alert: GcprobeLostEvents
        expr: increase(gcprobe_lost_events_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Events of {{ $labels.watch }} were lost; leave gcprobe a share of a CPU."
      - alert: GcprobeFailures
        expr: increase(gcprobe_failures_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "gcprobe failed to {{ $labels.step }} for {{ $labels.watch }}; see journalctl -u gcprobe."
      - alert: GcprobeBadConfiguration
        expr: gcprobe_config_last_reload_successful == 0
        labels: {severity: warning}
        annotations:
          summary: "gcprobe refused its configuration; run gcprobe daemon --check."
      - alert: GcprobeDown
        expr: up{job="gcprobe"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "gcprobe on {{ $labels.instance }} does not answer."
