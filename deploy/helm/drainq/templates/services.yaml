{{- $name := include "drainq.name" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "drainq.labels" (list . "producer") | nindent 4 }}
spec:
  selector: {{- include "drainq.selector" (list . "producer") | nindent 4 }}
  ports:
    {{- /* By number: before Kubernetes 1.33, a Service cannot find a sidecar's port by its name. */}}
    - {name: http, port: 8080, targetPort: {{ if .Values.postgres.secret }}8081{{ else }}8080{{ end }}}
{{- /*
Each producer has an address that outlasts its pod. With a headless Service, a cached DNS answer
could keep consumers from a new pod for longer than it waits for them, and their jobs would repeat.
*/}}
{{- range $index := until (include "drainq.producers" . | int) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ $index }}
  labels: {{- include "drainq.labels" (list $ "producer") | nindent 4 }}
spec:
  # Consumers find out by themselves whether it is ready, and sooner.
  publishNotReadyAddresses: true
  selector:
    statefulset.kubernetes.io/pod-name: {{ $name }}-{{ $index }}
  ports:
    - {name: clients, port: 7750}
    - {name: jobs, port: 7751}
    - {name: results, port: 7752}
    - {name: http, port: 8080}
{{- end }}
