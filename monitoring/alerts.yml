# Alert rules for Prometheus. Their tests are in alerts.test.yml.
groups:
  - name: watermark
    rules:
      - alert: WatermarkStreamStopped
        expr: watermark_stream_status{status="stopped"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Stream {{ $labels.stream }} is not being flushed
          description: status_detail in wm_streams says why, and what to do.

      - alert: WatermarkStreamFailing
        expr: watermark_stream_status{status="failing"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Stream {{ $labels.stream }} is failing
          description: status_detail in wm_streams says why, and what to do.

      - alert: WatermarkStreamBehind
        expr: watermark_stream_status{status="behind"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Stream {{ $labels.stream }} is behind
          description: status_detail in wm_streams says why, and what to do.

      - alert: WatermarkStreamDropping
        expr: watermark_stream_status{status="dropping"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Stream {{ $labels.stream }} is setting most of its events aside
          description: status_detail in wm_streams says why, and what to do.

      - alert: WatermarkStreamClamped
        expr: increase(watermark_stream_clamped_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: Stream {{ $labels.stream }} had a watermark ahead of the clock
          description: It has been set back. Check the server's clock.

      - alert: WatermarkResultsWithheld
        expr: watermark_stream_withheld_results > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Stream {{ $labels.stream }} has results that are missing or out of date
          description: See result_error in wm_dead_letters.

      - alert: WatermarkChangesIgnored
        expr: increase(watermark_stream_ignored_changes_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: Stored rows of stream {{ $labels.stream }} changed, and its results did not
          description: wm_verify() shows what differs, and wm_refresh() computes it again.

      - alert: WatermarkTriggerStopped
        expr: watermark_trigger_status{status="stopped"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Trigger {{ $labels.trigger_name }} is not being polled
          description: status_detail in wm_triggers says why, and what to do.

      - alert: WatermarkTriggerFailing
        expr: watermark_trigger_status{status="failing"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Trigger {{ $labels.trigger_name }} is failing
          description: status_detail in wm_triggers says why, and what to do.

      - alert: WatermarkTriggerBehind
        expr: watermark_trigger_status{status="behind"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Trigger {{ $labels.trigger_name }} is behind
          description: status_detail in wm_triggers says why, and what to do.

      - alert: WatermarkTriggerDropping
        expr: watermark_trigger_status{status="dropping"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Trigger {{ $labels.trigger_name }} is setting most of its rows aside
          description: status_detail in wm_triggers says why, and what to do.

      - alert: WatermarkTriggerClamped
        expr: increase(watermark_trigger_clamped_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: Trigger {{ $labels.trigger_name }} had a watermark ahead of the clock
          description: It has been set back. Check the server's clock.

      - alert: WatermarkMetricsStale
        expr: time() - watermark_collected_at_seconds > 120
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The figures of database {{ $labels.database }} are out of date
          description: The exporter's query fails or hangs. See its log.

      - alert: WatermarkMetricsMissing
        expr: absent(watermark_collected_at_seconds)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No watermark figures are being scraped
          description: Check that the exporter is running and can connect.
