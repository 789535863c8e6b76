{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "drainq.name" . }}
  labels:
    {{- include "drainq.labels" (list . "producer") | nindent 4 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "drainq.selector" (list . "producer") | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.podMonitor.interval | quote }}
      authorization:
        credentials: {name: {{ .Values.keys.secret | quote }}, key: {{ .Values.keys.prometheus | quote }}}
      relabelings:
        # The job that the example alerts expect.
        - {action: replace, targetLabel: job, replacement: drainq}
        # Tells the autoscalers this installation's queues from another's.
        - {action: replace, targetLabel: drainq, replacement: {{ include "drainq.name" . }}}
{{- end }}
