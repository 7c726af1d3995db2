# For `promtool test rules`. Its clock starts at 0.
rule_files: [../../../deploy/prometheus/alerts.yml]
evaluation_interval: 5m
tests:
  - name: the nightly job stops
    interval: 5m
    input_series:
      - {series: 'up{job="reprofarm", instance="farm"}', values: 1x400}
      - series: reprofarm_suite_last_result_timestamp_seconds{job="reprofarm", instance="farm", suite="a"}
        values: 0x400
    alert_rule_test:
      - {eval_time: 25h, alertname: ReprofarmNoNightlyResult, exp_alerts: []}
      - eval_time: 27h
        alertname: ReprofarmNoNightlyResult
        exp_alerts: &no_result
          - exp_labels: {severity: warning, job: reprofarm, instance: farm}
            exp_annotations: {summary: No run has given a result for 26 hours}
      - {eval_time: 27h, alertname: ReprofarmDown, exp_alerts: []}

  - name: nothing has ever run, and then the coordinator goes away
    interval: 5m
    input_series:
      - {series: 'up{job="reprofarm", instance="farm"}', values: 1x12 0x12}
    alert_rule_test:
      - {eval_time: 30m, alertname: ReprofarmNoNightlyResult, exp_alerts: *no_result}
      - eval_time: 90m
        alertname: ReprofarmDown
        exp_alerts:
          - exp_labels: {severity: critical, job: reprofarm, instance: farm}
            exp_annotations: {summary: "The coordinator does not answer, or cannot commit results"}

  - name: a device expires
    interval: 5m
    input_series:
      - {series: 'reprofarm_devices_expired{model="H100"}', values: 0x12 2x12}
    alert_rule_test:
      - {eval_time: 30m, alertname: ReprofarmDeviceExpired, exp_alerts: []}
      - eval_time: 90m
        alertname: ReprofarmDeviceExpired
        exp_alerts:
          - exp_labels: {severity: warning, model: H100}
            exp_annotations: {summary: "Devices of H100 that are no longer tested: 2"}
