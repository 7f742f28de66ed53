# For `promtool test rules`. Each alert is quiet on the first set of series, and fires on the second.
rule_files: [rules.json]
tests:
  - name: all is well
    interval: 1m
    input_series:
      - {series: 'up{job="tidegate",pod="a"}', values: 1x60}
      - {series: 'up{job="tidegate",pod="b"}', values: 0x60}
      - {series: tidegate_certificate_expiry_timestamp_seconds, values: 10000000x60}
      - {series: 'tidegate_admission_errors_total{code="413"}', values: 0x45 1x15}
      - {series: 'tidegate_admission_duration_seconds_bucket{le="0.001"}', values: 0+100x60}
      - {series: 'tidegate_admission_duration_seconds_bucket{le="+Inf"}', values: 0+100x60}
      - {series: 'tidegate_admission_owner_read_failures_total{reason="gone"}', values: 0+5x60}
      - {series: 'tidegate_leader{lease="main",pod="a"}', values: 1x60}
      - {series: 'tidegate_leader{lease="main",pod="b"}', values: 0x60}
      - {series: 'tidegate_controller_failures_total{controller="c"}', values: 0x45 1x15}
      - {series: 'tidegate_reconcile_total{controller="c",result="error"}', values: 0x35 1x25}
      - {series: tidegate_controller_options_valid, values: 1x60}
      - {series: 'tidegate_adapter_deliveries_total{outcome="delivered"}', values: 0+9x60}
      - {series: 'tidegate_adapter_deliveries_total{outcome="rejected"}', values: 0+1x60}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 60m, exp_samples: []}
  - name: all is wrong
    interval: 1m
    input_series:
      - {series: 'up{job="tidegate"}', values: 0x60}
      - {series: tidegate_certificate_expiry_timestamp_seconds, values: 500000x60}
      - {series: 'tidegate_admission_errors_total{code="413"}', values: 0+1x60}
      - {series: 'tidegate_admission_duration_seconds_bucket{le="0.5"}', values: 0+90x60}
      - {series: 'tidegate_admission_duration_seconds_bucket{le="1"}', values: 0+100x60}
      - {series: 'tidegate_admission_duration_seconds_bucket{le="+Inf"}', values: 0+100x60}
      - {series: 'tidegate_admission_owner_read_failures_total{reason="forbidden"}', values: 0+5x60}
      - {series: 'tidegate_leader{lease="main"}', values: 0x60}
      - {series: 'tidegate_controller_failures_total{controller="c"}', values: 0+1x60}
      - {series: 'tidegate_reconcile_total{controller="c",result="error"}', values: 0+1x60}
      - {series: tidegate_controller_options_valid, values: 0x60}
      - {series: 'tidegate_adapter_deliveries_total{namespace="shop",job="orders",outcome="delivered"}', values: 0+1x60}
      - {series: 'tidegate_adapter_deliveries_total{namespace="shop",job="orders",outcome="timeout"}', values: 0+9x60}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 60m
        exp_samples: [{value: 10}]
    alert_rule_test:
      - alertname: TidegateDeliveriesFailing
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, job: orders}
            exp_annotations: {summary: Most deliveries of shop/orders fail.}
