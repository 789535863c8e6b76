{{- define "drainq.name" -}}
{{- if contains "drainq" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-drainq{{ end }}
{{- end }}

{{- define "drainq.image" -}}
{{ required "set `image` to one that was built from drainq's Dockerfile" .Values.image }}
{{- end }}

{{- define "drainq.producers" -}}
{{ if .Values.postgres.secret }}2{{ else }}1{{ end }}
{{- end }}

{{/* The value of --connect. */}}
{{- define "drainq.connect" -}}
{{- range $index := until (include "drainq.producers" . | int) }}
{{- if $index }},{{ end }}{{ include "drainq.name" $ }}-{{ $index }}.{{ $.Release.Namespace }}.svc:7750
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT), as does drainq.labels. */}}
{{- define "drainq.selector" -}}
app.kubernetes.io/name: drainq
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "drainq.labels" -}}
{{ include "drainq.selector" . }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
helm.sh/chart: drainq-{{ (first .).Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes (list $ COMPONENT SETTINGS). Nothing here changes with the chart's version, which would
restart the pods. */}}
{{- define "drainq.podMetadata" -}}
labels:
  {{- include "drainq.selector" (initial .) | nindent 2 }}
  {{- with (last .).podLabels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- with (last .).podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* What all pods have in common. Takes (list $ SETTINGS). */}}
{{- define "drainq.pod" -}}
{{- $values := (first .).Values -}}
{{- $settings := last . -}}
# The variables of a Service named drainq would look like options.
enableServiceLinks: false
automountServiceAccountToken: {{ not (empty $settings.serviceAccountName) }}
securityContext: {{ toJson $values.podSecurityContext }}
{{- with $values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $field := list "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
{{- with get $settings $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{/* What all containers have in common. Takes (list $ IMAGE RESOURCES). */}}
{{- define "drainq.container" -}}
image: {{ index . 1 | quote }}
imagePullPolicy: {{ (first .).Values.imagePullPolicy }}
securityContext: {{ toJson (first .).Values.securityContext }}
terminationMessagePolicy: FallbackToLogsOnError
{{- with last . }}
resources: {{ toJson . }}
{{- end }}
{{- end }}

{{/* A container's variables, each once: the user's replace ours. Takes (list OURS_AS_YAML USER'S). */}}
{{- define "drainq.env" -}}
{{- $given := dict }}
{{- range last . }}{{ $_ := set $given .name true }}{{ end }}
{{- $env := list }}
{{- range first . | fromYamlArray }}
{{- if not (hasKey $given .name) }}{{ $env = append $env . }}{{ end }}
{{- end }}
{{- concat $env (last . | default list) | toJson }}
{{- end }}

{{/* Shell that sets $any to the address that stands for all of the pod's. It needs POD_IP. A node
that has only IPv4 may be unable to open an IPv6 socket, while one on [::] takes both kinds. */}}
{{- define "drainq.anyAddress" -}}
case $POD_IP in *:*) any='[::]' ;; *) any=0.0.0.0 ;; esac
{{- end }}

{{- define "drainq.producerEnv" -}}
- {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
- {name: DRAINQ_CREDENTIALS, value: /keys/producer.key}
{{- with .Values.postgres.secret }}
- name: DRAINQ_STORE
  valueFrom:
    secretKeyRef: {name: {{ quote . }}, key: {{ $.Values.postgres.key | quote }}}
# For `kubectl exec`, which must find the active one.
- {name: DRAINQ_CONNECT, value: {{ include "drainq.connect" $ | quote }}}
{{- else }}
- {name: DRAINQ_DATA, value: /var/lib/drainq/drainq-data}
{{- end }}
{{- end }}

{{/* A volume with one file of the keys' Secret, as ROLE.key. Takes (list $ ROLE FILE). */}}
{{- define "drainq.keyVolume" -}}
- name: {{ index . 1 }}-key
  secret:
    secretName: {{ (first .).Values.keys.secret | quote }}
    defaultMode: 288 # 0440
    items:
      - {key: {{ last . | quote }}, path: {{ index . 1 }}.key}
{{- end }}
