# Alert rules for a coordinator that Prometheus scrapes as the job "reprofarm".
groups:
  - name: reprofarm
    rules:
      - alert: ReprofarmFinding
        expr: reprofarm_open_findings{fails="true"} > 0
        labels: {severity: critical}
        annotations:
          summary: "Open findings of the kind {{ $labels.kind }}: {{ $value }}"

      - alert: ReprofarmSuiteFailed
        expr: reprofarm_suite_verdict{verdict="fail"} == 1
        labels: {severity: critical}
        annotations:
          summary: "The latest run of {{ $labels.suite }} failed"

      - alert: ReprofarmSuiteIncomplete
        expr: reprofarm_suite_verdict{verdict="incomplete"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The latest run of {{ $labels.suite }} had too little evidence"

      - alert: ReprofarmSuiteOverdue
        expr: reprofarm_suite_overdue == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.suite }} has missed a run that was due"

      - alert: ReprofarmDeviceExpired
        expr: reprofarm_devices_expired > 0
        labels: {severity: warning}
        annotations:
          summary: "Devices of {{ $labels.model }} that are no longer tested: {{ $value }}"
      # This one needs no schedule in a suite, and also fires if nothing has ever run.
      - alert: ReprofarmNoNightlyResult
        expr: |
          up{job="reprofarm"} unless on (job, instance)
            (time() - reprofarm_suite_last_result_timestamp_seconds < 26 * 3600)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No run has given a result for 26 hours

      - alert: ReprofarmDown
        expr: up{job="reprofarm"} == 0 or reprofarm_healthy == 0 or absent(up{job="reprofarm"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The coordinator does not answer, or cannot commit results

      - alert: ReprofarmWebhookStuck
        expr: reprofarm_webhook_backlog > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A webhook has not taken its messages for 30 minutes
