{{- range $name, $_ := .Values.consumers }}
{{- $group := include "drainq.group" (list $ $name) | fromJson }}
{{- $component := list $ (print "consumer-" $name) }}
{{- $replicas := include "drainq.replicas" (list $ $group) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $group.deployment }}
  labels: {{- include "drainq.labels" $component | nindent 4 }}
  annotations:
    drainq/release: {{ $group.release | quote }}
    drainq/replicas: {{ empty $replicas | ternary "autoscaled" "helm" }}
spec:
  {{- with $replicas }}
  replicas: {{ . }}
  {{- end }}
  progressDeadlineSeconds: {{ max 600 $group.startSeconds }}
  # An old consumer is stopped only once a new one is healthy.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels: {{- include "drainq.selector" $component | nindent 6 }}
  template:
    metadata: {{- include "drainq.podMetadata" (append $component $group) | nindent 6 }}
    spec:
      {{- include "drainq.consumerPod" (list $ $group) | nindent 6 }}
      containers:
        - {{ include "drainq.consumerContainer" (list $ $group) | indent 10 | trim }}
          # No liveness probe: this fails while the producer is away, and a restart would then
          # discard the results that the consumer is keeping.
          readinessProbe:
            exec: {command: [drainq-consumer, --health]}
            periodSeconds: 2
            timeoutSeconds: 5
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $group.deployment }}
  labels: {{- include "drainq.labels" $component | nindent 4 }}
spec:
  maxUnavailable: {{ toJson $group.maxUnavailable }}
  selector:
    matchLabels: {{- include "drainq.selector" $component | nindent 6 }}
{{- end }}
