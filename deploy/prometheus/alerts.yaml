# Alerts for mergeq, scraped as the job "mergeq". Every server reports each table's depth
# and state, so those take the max; each counts only its own work, so counters are summed.
groups:
  - name: mergeq
    rules:
      - alert: MergeqDown
        expr: up{job="mergeq"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: MergeqBackendDown
        expr: mergeq_backend_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its {{ $labels.backend }}."

      # A code's series starts with its first refusal, which rate() alone would miss.
      - alert: MergeqWritesRefused
        expr: |
          sum by (job, table, code) (
            increase(mergeq_write_requests_refused_total{code=~"too_deep|busy|disk_full|unavailable"}[5m]) > 0
            or (mergeq_write_requests_refused_total{code=~"too_deep|busy|disk_full|unavailable"}
              unless mergeq_write_requests_refused_total offset 5m)
          )
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Writes to {{ $labels.table }} are refused with {{ $labels.code }}."

      - alert: MergeqGap
        expr: max by (job, table) (mergeq_table_state{state="gap"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The queue of {{ $labels.table }} has lost its stored offset. Updates wait for a forced seek."

      - alert: MergeqUpdatesFailing
        expr: max by (job, table) (mergeq_table_state{state="failing"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Updates of {{ $labels.table }} fail. Its last_error says why."

      - alert: MergeqDepthUnknown
        expr: max by (job, table) (mergeq_table_state{state="unknown"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The depth of {{ $labels.table }} cannot be read."

      # Raise the 15 minutes for tables that are updated more rarely.
      - alert: MergeqBacklogOld
        expr: |
          max by (job, table) (mergeq_queue_oldest_age_seconds) > 900
          unless on (job, table) mergeq_table_state{state="paused"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Writes to {{ $labels.table }} have waited over 15 minutes."

      - alert: MergeqLeftPaused
        expr: max by (job, table) (mergeq_table_state{state="paused"})
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} has been paused for 6 hours."

      - alert: MergeqRejects
        expr: max by (job, table) (mergeq_rejects) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} has {{ $value }} rejects to retry or discard."
