# docs/operations.md says what to do about each. The chart puts the release's name in place of the job's.
groups:
  - name: tidegate
    rules:
      - alert: TidegateDown
        expr: absent(up{job="tidegate"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica answers, so PullSubscriptions and controller ConfigMaps cannot be changed.
      - alert: TidegateCertificateExpiring
        expr: min(tidegate_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A replica serves a certificate that expires within a week.
      - alert: TidegateReviewsFailing
        expr: sum by (code) (rate(tidegate_admission_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Reviews get HTTP {{ $labels.code }} instead of a verdict.
      - alert: TidegateReviewsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(tidegate_admission_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One review in a hundred takes over half a second.
      - alert: TidegateStampsMissed
        expr: sum by (reason) (rate(tidegate_admission_owner_read_failures_total{reason=~"forbidden|timeout|error"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Objects go unstamped, as their owners cannot be read ({{ $labels.reason }}).
      - alert: TidegateNoLeader
        expr: max(tidegate_leader{lease="main"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica leads, so nothing is reconciled or woken early.
      - alert: TidegateControllerFailing
        expr: sum by (controller) (rate(tidegate_controller_failures_total[10m])) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.controller }} does not stay running."
      - alert: TidegateReconcilesFailing
        expr: sum by (controller) (rate(tidegate_reconcile_total{result="error"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.controller }} keeps failing on some object."
      - alert: TidegateOptionsInvalid
        expr: min(tidegate_controller_options_valid) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The controller ConfigMap is not valid, so the last good options stand.
      - alert: TidegateDeliveriesFailing
        expr: >-
          sum by (namespace, job) (rate(tidegate_adapter_deliveries_total{outcome!~"delivered|filtered|handed_back"}[5m]))
          / sum by (namespace, job) (rate(tidegate_adapter_deliveries_total[5m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most deliveries of {{ $labels.namespace }}/{{ $labels.job }} fail.
