{{- range $name, $_ := .Values.consumers }}
{{- $group := include "drainq.group" (list $ $name) | fromJson }}
{{- $scaling := $group.autoscaling }}
{{- $queues := $scaling.queues | default (list $name) }}
{{- $service := include "drainq.name" $ }}
{{- if and $scaling.enabled (gt (int $scaling.minReplicas) (int $scaling.maxReplicas)) }}
{{- fail (printf "consumers.%s: autoscaling.minReplicas is above maxReplicas" $name) }}
{{- end }}
{{- if and $scaling.enabled $scaling.kedaPrometheus }}
{{- $here := printf "namespace=%q,drainq=%q" $.Release.Namespace $service }}
{{- $series := printf "drainq_queue_slots_wanted{%s,queue=~%q}" $here (join "|" $queues | replace "." "[.]") }}
{{- /* A queue with no job and no consumer has no series. That is 0 only if a working producer says so. */}}
{{- $zero := printf "max((drainq_standby{%s} + drainq_store_failing{%s}) == 0)" $here $here }}
{{- /* KEDA puts 9 characters before this name, and takes 63 in all. */}}
{{- $object := $group.deployment }}
{{- if gt (len $object) 54 }}{{ $object = printf "%s-%s" (trunc 45 $object) (sha256sum $object | trunc 8) }}{{ end }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $object }}
  labels: {{- include "drainq.labels" (list $ (print "consumer-" $name)) | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ $group.deployment }}}
  minReplicaCount: {{ int $scaling.minReplicas }}
  maxReplicaCount: {{ int $scaling.maxReplicas }}
  {{- with $scaling.behavior }}
  advanced:
    horizontalPodAutoscalerConfig: {behavior: {{ toJson . }}}
  {{- end }}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ $scaling.kedaPrometheus | quote }}
        # Around a failover, both producers have a series for each queue.
        query: {{ printf "sum(max by (queue) (%s)) or %s" $series $zero | quote }}
        # With no answer, as when a scrape is lost, the pods stay as they are.
        ignoreNullValues: "false"
        threshold: "{{ int $group.slots }}"
{{- else if $scaling.enabled }}
{{- if not $scaling.minReplicas }}
{{- fail (printf "consumers.%s: only KEDA scales to zero; set autoscaling.kedaPrometheus, or raise minReplicas" $name) }}
{{- end }}
{{- range $queues }}
{{- if not (regexMatch "^[A-Za-z0-9](.{0,61}[A-Za-z0-9])?$" .) }}
{{- fail (printf "consumers.%s: a HorizontalPodAutoscaler cannot select the queue %s, since a label's value has 63 characters at most, and a letter or digit at each end; set autoscaling.kedaPrometheus, or rename the queue" $name .) }}
{{- end }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ $group.deployment }}
  labels: {{- include "drainq.labels" (list $ (print "consumer-" $name)) | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $group.deployment }}}
  minReplicas: {{ int $scaling.minReplicas }}
  maxReplicas: {{ int $scaling.maxReplicas }}
  {{- with $scaling.behavior }}
  behavior: {{ toJson . }}
  {{- end }}
  metrics:
    - type: External
      external:
        metric:
          name: drainq_queue_slots_wanted
          selector:
            matchLabels: {drainq: {{ quote $service }}}
            matchExpressions: [{key: queue, operator: In, values: {{ toJson $queues }}}]
        target: {type: AverageValue, averageValue: "{{ int $group.slots }}"}
{{- end }}
{{- end }}
