# shellcheck shell=bash
# Prometheus, set up as the PodMonitor asks, and the external metrics API on top of it.

# start_prometheus NAMESPACE
start_prometheus() {
  local monitor token
  monitor=$(field podmonitor/drainq '.spec.podMetricsEndpoints[0]')
  # Kept as JSON, since the operator passes on every byte and the shell would drop a line end.
  token=$(kubectl get secret "$(jq -r .authorization.credentials.name <<<"$monitor")" --output json |
    jq --argjson monitor "$monitor" '.data[$monitor.authorization.credentials.key] | @base64d')
  jq --argjson token "$token" --arg namespace "$1" --arg target "$(field service/drainq-0 .spec.clusterIP):8080" '
    {scrape_configs: [{job_name: "monitor", scrape_interval: "1s", authorization: {credentials: $token},
      static_configs: [{targets: [$target], labels: {$namespace}}],
      relabel_configs: [.relabelings[] | {action, replacement, target_label: .targetLabel}]}]}' \
    <<<"$monitor" >"$TEST_WORK/prometheus.yml"
  prometheus=127.0.0.1:$(free_port)
  serve prometheus prometheus --config.file "$TEST_WORK/prometheus.yml" \
    --storage.tsdb.path "$TEST_WORK/prometheus" --web.listen-address "$prometheus"
}

query_is() { [[ $(http "$prometheus/api/v1/query" --data-urlencode "query=$1" | jq -r '.data.result[].value[1]') == "$2" ]]; }

start_metrics_adapter() {
  local port
  port=$(free_port)
  serve adapter /usr/bin/python3 -B tests/kubernetes/metrics_adapter.py "$port" "http://$prometheus" \
    "$(from_page externalRules | sed -n 's/.*metricsQuery: //p')"
  await http --output /dev/null --cacert "$TEST_WORK/certificates/apiserver.crt" "https://127.0.0.1:$port/"
  quietly kubectl create service externalname adapter --namespace default --external-name localhost
  quietly kubectl create --filename - <<END
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.external.metrics.k8s.io}
spec:
  group: external.metrics.k8s.io
  version: v1beta1
  service: {namespace: default, name: adapter, port: $port}
  insecureSkipTLSVerify: true
  groupPriorityMinimum: 100
  versionPriority: 100
END
  quietly kubectl wait --for condition=Available apiservice/v1beta1.external.metrics.k8s.io --timeout 2m
}
