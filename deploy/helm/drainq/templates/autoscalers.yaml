{{- range $name, $_ := .Values.consumers }}
{{- $group := include "drainq.group" (list $ $name) | fromJson }}
{{- $scaling := $group.autoscaling }}
{{- $queues := $scaling.queues | default (list $name) }}
{{- $service := include "drainq.name" $ }}
{{- if and $scaling.enabled $scaling.kedaPrometheus }}
{{- $series := printf "drainq_queue_slots_wanted{namespace=%q,drainq=%q,queue=~%q}" $.Release.Namespace $service (join "|" $queues | replace "." "[.]") }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $group.deployment }}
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
        query: {{ printf "sum(max by (queue) (%s))" $series | quote }}
        threshold: "{{ int $group.slots }}"
{{- else if $scaling.enabled }}
{{- if not $scaling.minReplicas }}
{{- fail (printf "consumers.%s: only KEDA scales to zero; set autoscaling.kedaPrometheus, or raise minReplicas" $name) }}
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
            matchLabels: {drainq: {{ $service }}}
            matchExpressions: [{key: queue, operator: In, values: {{ toJson $queues }}}]
        target: {type: AverageValue, averageValue: "{{ int $group.slots }}"}
{{- end }}
{{- end }}
