# Tests of the alerting rules. Run them with: promtool test rules packaging/prometheus/rules.test.yml
rule_files: [rules.yml]

tests:
  - name: a healthy fleet with a reboot, a retired host and a restart of the server raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="backtrail"}', values: 1x10 0 0 1x30}
      - {series: 'backtrail_agents{state="silent"}', values: 0x10 1 1 0x30}
      - {series: 'backtrail_agents{state="behind"}', values: 0x12 9x5 0x30}
      - {series: 'backtrail_agents{state="stopped"}', values: 3x10 4x3 3x30}
      - {series: backtrail_kernel_lost_total, values: 7x10 0x30}
      - {series: backtrail_spool_fill_max, values: 0.5x40}
      - {series: 'backtrail_uploads_total{outcome="stored"}', values: 0+600x40}
      - {series: 'backtrail_uploads_total{outcome="busy"}', values: 0+6x40}
      - {series: 'backtrail_uploads_total{outcome="refused"}', values: 0x10 1x30}
      - {series: 'backtrail_uploads_total{outcome="failed"}', values: 0x10 1x30}
      - {series: backtrail_ingest_backlog_bytes, values: 4096x40}
      - {series: 'backtrail_ingest_lag_seconds_bucket{le="5"}', values: 0+600x40}
      - {series: 'backtrail_ingest_lag_seconds_bucket{le="+Inf"}', values: 0+600x40}
      - {series: backtrail_ingest_lag_seconds_count, values: 0+600x40}
      # An import is slow by nature, and must not count as a slow query.
      - series: 'http_server_request_duration_seconds_bucket{job="backtrail", http_route="/api/v1/imports", le="10"}'
        values: 0x40
      - series: 'http_server_request_duration_seconds_bucket{job="backtrail", http_route="/api/v1/imports", le="+Inf"}'
        values: 0+1x40
      - series: 'http_server_request_duration_seconds_count{job="backtrail", http_route="/api/v1/show", http_response_status_code="404"}'
        values: 0+1x40
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[40m])
        eval_time: 40m
        exp_samples: []

  - name: a fleet in trouble
    interval: 1m
    input_series:
      - {series: 'backtrail_agents{state="silent"}', values: 2x30}
      - {series: 'backtrail_agents{state="behind"}', values: 3x30}
      - {series: 'backtrail_agents{state="stopped"}', values: 3x5 4x25}
      - {series: backtrail_kernel_lost_total, values: 0x25 9x5}
      - {series: backtrail_spool_fill_max, values: 0.9x30}
      - {series: 'backtrail_uploads_total{outcome="refused"}', values: 0+1x30}
    alert_rule_test:
      - alertname: BacktrailAgentsSilent
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, state: silent}
            exp_annotations: {summary: "Agents that went silent without stopping: 2"}
      - alertname: BacktrailAgentsStopped
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, state: stopped}
            exp_annotations: {summary: "Agents that were stopped in the last hour: 1"}
      - alertname: BacktrailAgentsBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, state: behind}
            exp_annotations: {summary: "Agents whose uploads are behind: 3"}
      - alertname: BacktrailRecordsLost
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "A kernel had no room for records, so answers have gaps"}
      - alertname: BacktrailSpoolNearlyFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "An agent's spool is 90% full, and will lose records"}
      - alertname: BacktrailUploadsRefused
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, outcome: refused}
            exp_annotations: {summary: "The server keeps refusing an agent's uploads"}
      # This test has no `up` series, which counts as the server being down.
      - alertname: BacktrailDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: backtrail}
            exp_annotations: {summary: The server cannot be scraped}

  - name: a server in trouble, which then stops ingesting, and then answering
    interval: 1m
    input_series:
      - {series: 'up{job="backtrail"}', values: 1x50 0x10}
      - {series: 'backtrail_uploads_total{outcome="stored"}', values: 0+120x30}
      - {series: 'backtrail_uploads_total{outcome="busy"}', values: 0+60x30}
      - {series: 'backtrail_uploads_total{outcome="failed"}', values: 0+60x30}
      - {series: backtrail_ingest_backlog_bytes, values: 4096+4096x50}
      - {series: 'backtrail_ingest_lag_seconds_bucket{le="30"}', values: 0x30}
      - {series: 'backtrail_ingest_lag_seconds_bucket{le="60"}', values: 0+60x30}
      - {series: 'backtrail_ingest_lag_seconds_bucket{le="+Inf"}', values: 0+60x30}
      - {series: backtrail_ingest_lag_seconds_count, values: 0+60x30 1800x20}
      - series: 'http_server_request_duration_seconds_bucket{job="backtrail", http_route="/api/v1/trace/back", le="5"}'
        values: 0+60x30
      - series: 'http_server_request_duration_seconds_bucket{job="backtrail", http_route="/api/v1/trace/back", le="+Inf"}'
        values: 0+120x30
      - series: 'http_server_request_duration_seconds_count{job="backtrail", http_route="/api/v1/trace/back", http_response_status_code="200"}'
        values: 0+60x30
      - series: 'http_server_request_duration_seconds_count{job="backtrail", http_route="/api/v1/trace/back", http_response_status_code="500"}'
        values: 0+60x30
    alert_rule_test:
      - alertname: BacktrailUploadsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, outcome: failed}
            exp_annotations: {summary: The server cannot store uploads; look at its disk and its log}
      - alertname: BacktrailOverloaded
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The server is too busy for 25% of uploads}
      - alertname: BacktrailIngestSlow
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Events take over 30 seconds to reach answers, at p95"}
      - alertname: BacktrailQueriesSlow
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: backtrail}
            exp_annotations: {summary: "Queries take over 2 seconds, at p95"}
      - alertname: BacktrailQueriesFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: backtrail}
            exp_annotations: {summary: 50% of queries fail in the server}
      - alertname: BacktrailIngestStalled
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Uploads are waiting, and none is being ingested"}
      - alertname: BacktrailDown
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: critical, job: backtrail}
            exp_annotations: {summary: The server cannot be scraped}
