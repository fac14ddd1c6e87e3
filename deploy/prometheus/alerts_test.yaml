# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]

tests:
  - name: a server and a back end go down
    interval: 1m
    input_series:
      - {series: 'up{job="mergeq", instance="a"}', values: 1 0x9}
      - {series: 'up{job="other", instance="c"}', values: 0x10}
      - {series: 'mergeq_backend_up{instance="b", backend="database"}', values: 1 0x9}
      - {series: 'mergeq_backend_up{instance="b", backend="queue"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 2m, alertname: MergeqDown}
      - eval_time: 3m
        alertname: MergeqDown
        exp_alerts:
          - exp_labels: {severity: critical, job: mergeq, instance: a}
            exp_annotations: {summary: a cannot be scraped.}
      - eval_time: 3m
        alertname: MergeqBackendDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: b, backend: database}
            exp_annotations: {summary: b cannot reach its database.}

  - name: refusals alert from the first, end by themselves, and leave out the client's own faults
    interval: 1m
    input_series:
      - {series: 'mergeq_write_requests_refused_total{table="t", code="too_deep"}', values: 7x15 8+1x5}
      - {series: 'mergeq_write_requests_refused_total{table="t", code="invalid_write"}', values: 1+9x20}
    alert_rule_test:
      - eval_time: 2m
        alertname: MergeqWritesRefused
        exp_alerts: &refused
          - exp_labels: {severity: warning, table: t, code: too_deep}
            exp_annotations: {summary: Writes to t are refused with too_deep.}
      - {eval_time: 10m, alertname: MergeqWritesRefused}
      - {eval_time: 20m, alertname: MergeqWritesRefused, exp_alerts: *refused}

  - name: a state alerts once, however many servers report it
    interval: 1m
    input_series:
      - {series: 'mergeq_table_state{instance="a", table="g", state="gap"}', values: 1x10}
      - {series: 'mergeq_table_state{instance="b", table="g", state="gap"}', values: 1x10}
      - {series: 'mergeq_table_state{instance="a", table="f", state="failing"}', values: 1x10}
      - {series: 'mergeq_table_state{instance="a", table="u", state="unknown"}', values: 1x10}
      - {series: 'mergeq_table_state{instance="a", table="t", state="ok"}', values: 1x10}
    alert_rule_test:
      - eval_time: 1m
        alertname: MergeqGap
        exp_alerts:
          - exp_labels: {severity: critical, table: g}
            exp_annotations: {summary: The queue of g has lost its stored offset. Updates wait for a forced seek.}
      - {eval_time: 4m, alertname: MergeqUpdatesFailing}
      - eval_time: 5m
        alertname: MergeqUpdatesFailing
        exp_alerts:
          - exp_labels: {severity: critical, table: f}
            exp_annotations: {summary: Updates of f fail. Its last_error says why.}
      - eval_time: 5m
        alertname: MergeqDepthUnknown
        exp_alerts:
          - exp_labels: {severity: warning, table: u}
            exp_annotations: {summary: The depth of u cannot be read.}

  - name: a pause excuses an old backlog, but not for ever
    interval: 1m
    input_series:
      - {series: 'mergeq_queue_oldest_age_seconds{table="stuck"}', values: 0+60x400}
      - {series: 'mergeq_queue_oldest_age_seconds{table="fresh"}', values: 5x400}
      - {series: 'mergeq_queue_oldest_age_seconds{table="held"}', values: 0+60x400}
      - {series: 'mergeq_table_state{table="held", state="paused"}', values: 1x400}
    alert_rule_test:
      - {eval_time: 20m, alertname: MergeqBacklogOld}
      - eval_time: 21m
        alertname: MergeqBacklogOld
        exp_alerts:
          - exp_labels: {severity: warning, table: stuck}
            exp_annotations: {summary: Writes to stuck have waited over 15 minutes.}
      - {eval_time: 5h, alertname: MergeqLeftPaused}
      - eval_time: 6h
        alertname: MergeqLeftPaused
        exp_alerts:
          - exp_labels: {severity: warning, table: held}
            exp_annotations: {summary: held has been paused for 6 hours.}

  - name: rejects are not added up over servers
    interval: 1m
    input_series:
      - {series: 'mergeq_rejects{instance="a", table="t"}', values: 3x20}
      - {series: 'mergeq_rejects{instance="b", table="t"}', values: 3x20}
      - {series: 'mergeq_rejects{instance="a", table="clean"}', values: 0x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: MergeqRejects
        exp_alerts:
          - exp_labels: {severity: warning, table: t}
            exp_annotations: {summary: t has 3 rejects to retry or discard.}
