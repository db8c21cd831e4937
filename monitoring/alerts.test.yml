# Run with: promtool test rules alerts.test.yml
rule_files:
  - alerts.yml

evaluation_interval: 1m

tests:
  - name: a stream that stays stopped, one that recovers, and one that is fine
    interval: 1m
    input_series:
      - series: watermark_stream_status{stream="stays",status="stopped"}
        values: 0 1x9 0
      - series: watermark_stream_status{stream="recovers",status="stopped"}
        values: 0 1 0x9
      - series: watermark_stream_status{stream="fine",status="ok"}
        values: 1x11
    alert_rule_test:
      - {eval_time: 2m, alertname: WatermarkStreamStopped}
      - {eval_time: 11m, alertname: WatermarkStreamStopped}
      - eval_time: 3m
        alertname: WatermarkStreamStopped
        exp_alerts:
          - exp_labels: {stream: stays, status: stopped, severity: critical}
            exp_annotations:
              summary: Stream stays is not being flushed
              description: status_detail in wm_streams says why, and what to do.

  - name: a stream that stays failing, one that recovers, and one that is fine
    interval: 1m
    input_series:
      - series: watermark_stream_status{stream="stays",status="failing"}
        values: 0 1x9 0
      - series: watermark_stream_status{stream="recovers",status="failing"}
        values: 0 1 0x9
      - series: watermark_stream_status{stream="fine",status="ok"}
        values: 1x11
    alert_rule_test:
      - {eval_time: 2m, alertname: WatermarkStreamFailing}
      - {eval_time: 11m, alertname: WatermarkStreamFailing}
      - eval_time: 3m
        alertname: WatermarkStreamFailing
        exp_alerts:
          - exp_labels: {stream: stays, status: failing, severity: critical}
            exp_annotations:
              summary: Stream stays is failing
              description: status_detail in wm_streams says why, and what to do.

  - name: a stream that stays behind, one that recovers, and one that is fine
    interval: 1m
    input_series:
      - series: watermark_stream_status{stream="stays",status="behind"}
        values: 0 1x9 0
      - series: watermark_stream_status{stream="recovers",status="behind"}
        values: 0 1 0x9
      - series: watermark_stream_status{stream="fine",status="ok"}
        values: 1x11
    alert_rule_test:
      - {eval_time: 5m, alertname: WatermarkStreamBehind}
      - {eval_time: 11m, alertname: WatermarkStreamBehind}
      - eval_time: 6m
        alertname: WatermarkStreamBehind
        exp_alerts:
          - exp_labels: {stream: stays, status: behind, severity: warning}
            exp_annotations:
              summary: Stream stays is behind
              description: status_detail in wm_streams says why, and what to do.

  - name: a stream that stays dropping, one that recovers, and one that is fine
    interval: 1m
    input_series:
      - series: watermark_stream_status{stream="stays",status="dropping"}
        values: 0 1x9 0
      - series: watermark_stream_status{stream="recovers",status="dropping"}
        values: 0 1 0x9
      - series: watermark_stream_status{stream="fine",status="ok"}
        values: 1x11
    alert_rule_test:
      - {eval_time: 5m, alertname: WatermarkStreamDropping}
      - {eval_time: 11m, alertname: WatermarkStreamDropping}
      - eval_time: 6m
        alertname: WatermarkStreamDropping
        exp_alerts:
          - exp_labels: {stream: stays, status: dropping, severity: warning}
            exp_annotations:
              summary: Stream stays is setting most of its events aside
              description: status_detail in wm_streams says why, and what to do.

  - name: a trigger that stays stopped, one that recovers, and one that is fine
    interval: 1m
    input_series:
      - series: watermark_trigger_status{trigger_name="stays",status="stopped"}
        values: 0 1x9 0
      - series: watermark_trigger_status{trigger_name="recovers",status="stopped"}
        values: 0 1 0x9
      - series: watermark_trigger_status{trigger_name="fine",status="ok"}
        values: 1x11
    alert_rule_test:
      - {eval_time: 2m, alertname: WatermarkTriggerStopped}
      - {eval_time: 11m, alertname: WatermarkTriggerStopped}
      - eval_time: 3m
        alertname: WatermarkTriggerStopped
        exp_alerts:
          - exp_labels: {trigger_name: stays, status: stopped, severity: critical}
            exp_annotations:
              summary: Trigger stays is not being polled
              description: status_detail in wm_triggers says why, and what to do.

  - name: a trigger that stays failing, one that recovers, and one that is fine
    interval: 1m
    input_series:
      - series: watermark_trigger_status{trigger_name="stays",status="failing"}
        values: 0 1x9 0
      - series: watermark_trigger_status{trigger_name="recovers",status="failing"}
        values: 0 1 0x9
      - series: watermark_trigger_status{trigger_name="fine",status="ok"}
        values: 1x11
    alert_rule_test:
      - {eval_time: 2m, alertname: WatermarkTriggerFailing}
      - {eval_time: 11m, alertname: WatermarkTriggerFailing}
      - eval_time: 3m
        alertname: WatermarkTriggerFailing
        exp_alerts:
          - exp_labels: {trigger_name: stays, status: failing, severity: critical}
            exp_annotations:
              summary: Trigger stays is failing
              description: status_detail in wm_triggers says why, and what to do.

  - name: a trigger that stays behind, one that recovers, and one that is fine
    interval: 1m
    input_series:
      - series: watermark_trigger_status{trigger_name="stays",status="behind"}
        values: 0 1x9 0
      - series: watermark_trigger_status{trigger_name="recovers",status="behind"}
        values: 0 1 0x9
      - series: watermark_trigger_status{trigger_name="fine",status="ok"}
        values: 1x11
    alert_rule_test:
      - {eval_time: 5m, alertname: WatermarkTriggerBehind}
      - {eval_time: 11m, alertname: WatermarkTriggerBehind}
      - eval_time: 6m
        alertname: WatermarkTriggerBehind
        exp_alerts:
          - exp_labels: {trigger_name: stays, status: behind, severity: warning}
            exp_annotations:
              summary: Trigger stays is behind
              description: status_detail in wm_triggers says why, and what to do.

  - name: a trigger that stays dropping, one that recovers, and one that is fine
    interval: 1m
    input_series:
      - series: watermark_trigger_status{trigger_name="stays",status="dropping"}
        values: 0 1x9 0
      - series: watermark_trigger_status{trigger_name="recovers",status="dropping"}
        values: 0 1 0x9
      - series: watermark_trigger_status{trigger_name="fine",status="ok"}
        values: 1x11
    alert_rule_test:
      - {eval_time: 5m, alertname: WatermarkTriggerDropping}
      - {eval_time: 11m, alertname: WatermarkTriggerDropping}
      - eval_time: 6m
        alertname: WatermarkTriggerDropping
        exp_alerts:
          - exp_labels: {trigger_name: stays, status: dropping, severity: warning}
            exp_annotations:
              summary: Trigger stays is setting most of its rows aside
              description: status_detail in wm_triggers says why, and what to do.

  - name: a stream clamped now, one clamped long ago, and one that was reset
    interval: 1m
    input_series:
      - series: watermark_stream_clamped_total{stream="now"}
        values: 0x4 1x70
      - series: watermark_stream_clamped_total{stream="long ago"}
        values: 3x75
      - series: watermark_stream_clamped_total{stream="reset"}
        values: 3x2 0x72
    alert_rule_test:
      - {eval_time: 4m, alertname: WatermarkStreamClamped}
      - {eval_time: 70m, alertname: WatermarkStreamClamped}
      - eval_time: 6m
        alertname: WatermarkStreamClamped
        exp_alerts:
          - exp_labels: {stream: now, severity: warning}
            exp_annotations:
              summary: Stream now had a watermark ahead of the clock
              description: It has been set back. Check the server's clock.

  - name: a result withheld for a moment, and one for good
    interval: 1m
    input_series:
      - series: watermark_stream_withheld_results{stream="brief"}
        values: 0 1 0x8
      - series: watermark_stream_withheld_results{stream="lasting"}
        values: 0 2x9
    alert_rule_test:
      - {eval_time: 2m, alertname: WatermarkResultsWithheld}
      - eval_time: 5m
        alertname: WatermarkResultsWithheld
        exp_alerts:
          - exp_labels: {stream: lasting, severity: critical}
            exp_annotations:
              summary: Stream lasting has results that are missing or out of date
              description: See result_error in wm_dead_letters.

  - name: rows changed now, and rows changed long ago
    interval: 1m
    input_series:
      - series: watermark_stream_ignored_changes_total{stream="now"}
        values: 0x4 5x70
      - series: watermark_stream_ignored_changes_total{stream="long ago"}
        values: 3x75
    alert_rule_test:
      - {eval_time: 4m, alertname: WatermarkChangesIgnored}
      - {eval_time: 70m, alertname: WatermarkChangesIgnored}
      - eval_time: 6m
        alertname: WatermarkChangesIgnored
        exp_alerts:
          - exp_labels: {stream: now, severity: warning}
            exp_annotations:
              summary: Stored rows of stream now changed, and its results did not
              description: wm_verify() shows what differs, and wm_refresh() computes it again.

  - name: a trigger clamped now, one clamped long ago, and one that was reset
    interval: 1m
    input_series:
      - series: watermark_trigger_clamped_total{trigger_name="now"}
        values: 0x4 1x70
      - series: watermark_trigger_clamped_total{trigger_name="long ago"}
        values: 3x75
      - series: watermark_trigger_clamped_total{trigger_name="reset"}
        values: 3x2 0x72
    alert_rule_test:
      - {eval_time: 4m, alertname: WatermarkTriggerClamped}
      - {eval_time: 70m, alertname: WatermarkTriggerClamped}
      - eval_time: 6m
        alertname: WatermarkTriggerClamped
        exp_alerts:
          - exp_labels: {trigger_name: now, severity: warning}
            exp_annotations:
              summary: Trigger now had a watermark ahead of the clock
              description: It has been set back. Check the server's clock.

  - name: an exporter whose query stops working, and that then goes away
    interval: 1m
    input_series:
      - series: watermark_collected_at_seconds{database="app"}
        values: 0+60x5 300x9 stale
    alert_rule_test:
      - {eval_time: 7m, alertname: WatermarkMetricsStale}
      - {eval_time: 15m, alertname: WatermarkMetricsMissing}
      - eval_time: 10m
        alertname: WatermarkMetricsStale
        exp_alerts:
          - exp_labels: {database: app, severity: critical}
            exp_annotations:
              summary: The figures of database app are out of date
              description: The exporter's query fails or hangs. See its log.
      - eval_time: 22m
        alertname: WatermarkMetricsMissing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No watermark figures are being scraped
              description: Check that the exporter is running and can connect.
