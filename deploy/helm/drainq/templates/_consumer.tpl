{{/* The settings of a group of consumers, with the defaults filled in, as JSON. Takes (list $ NAME). */}}
{{- define "drainq.group" -}}
{{- $root := first . }}
{{- $name := last . }}
{{- $group := mergeOverwrite (deepCopy $root.Values.consumerDefaults) (deepCopy (get $root.Values.consumers $name)) }}
{{- if not $group.command }}{{ fail (printf "consumers.%s needs a command" $name) }}{{ end }}
{{- if gt (len $name) 54 }}{{ fail (printf "consumers.%s is too long for a label; an entry's name may have 54 characters" $name) }}{{ end }}
{{- /* The autoscaler, the pod's grace and the trial are set up from these settings. */}}
{{- $settings := dict "DRAINQ_SLOTS" "slots" "DRAINQ_GRACE" "graceSeconds" "DRAINQ_RELEASE" "release" }}
{{- range $group.env }}
{{- if hasKey $settings .name }}{{ fail (printf "consumers.%s: set `%s`, not %s in env" $name (get $settings .name) .name) }}{{ end }}
{{- if and (eq .name "TMPDIR") (ne (toString .value) "/tmp") $group.trial.enabled }}
{{- fail (printf "consumers.%s: a trial finds its consumer through /tmp, so leave TMPDIR out of env" $name) }}
{{- end }}
{{- end }}
{{- $image := $group.image | default (include "drainq.image" $root) }}
{{- $tag := regexFind "[^:/]*$" $image | trunc 40 }}
{{- $digest := list $image $group.command $group.env $group.envFrom | toJson | sha256sum | trunc 8 }}
{{- /* With the group's name in the label, one group's verdict cannot stand for another's. */}}
{{- $release := printf "%s-%s-%s" $name ($group.release | default $tag) $digest }}
{{- $deployment := printf "%s-consumer-%s" (include "drainq.name" $root) $name }}
{{- mergeOverwrite $group (dict "image" $image "release" $release "deployment" $deployment) | toJson }}
{{- end }}

{{/* The Deployment's `replicas`, or nothing once that is the autoscaler's alone. Takes (list $ GROUP),
as do those below.

A field that Helm has set and then leaves out is reset, here to 1. So it repeats the present number
for as long as the field is Helm's: under server-side apply until the autoscaler has changed it, and
otherwise for good. */}}
{{- define "drainq.replicas" -}}
{{- $group := last . }}
{{- if not $group.autoscaling.enabled }}
{{- int $group.replicas }}
{{- else }}
{{- with lookup "apps/v1" "Deployment" (first .).Release.Namespace $group.deployment }}
{{- $mark := dig "annotations" "drainq/replicas" "" .metadata }}
{{- $ours := ne $mark "autoscaled" }}
{{- /* Version 0.1.0 left no mark, and set no number beside an autoscaler: its own, or KEDA's. */}}
{{- if not $mark }}
{{- range (lookup "autoscaling/v2" "HorizontalPodAutoscaler" .metadata.namespace "").items }}
{{- $known := or (eq .metadata.name $group.deployment) (hasPrefix "keda-hpa-" .metadata.name) }}
{{- if and $known (eq .spec.scaleTargetRef.name $group.deployment) }}{{ $ours = false }}{{ end }}
{{- end }}
{{- end }}
{{- range .metadata.managedFields }}
{{- if and (eq .operation "Apply") (hasPrefix "helm" .manager) }}
{{- $ours = hasKey (dig "f:spec" dict .fieldsV1) "f:replicas" }}
{{- end }}
{{- end }}
{{- /* A HorizontalPodAutoscaler leaves a Deployment with none alone. */}}
{{- if $ours }}{{ max .spec.replicas $group.autoscaling.minReplicas }}{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "drainq.consumerEnv" -}}
{{- $group := last . -}}
- {name: DRAINQ_CONNECT, value: {{ include "drainq.connect" (first .) | quote }}}
- {name: DRAINQ_CREDENTIALS, value: /keys/consumer.key}
- {name: DRAINQ_SLOTS, value: "{{ int $group.slots }}"}
- {name: DRAINQ_GRACE, value: {{ int $group.graceSeconds }}s}
- {name: DRAINQ_RELEASE, value: {{ $group.release | quote }}}
- {name: TMPDIR, value: /tmp}
{{- end }}

{{- define "drainq.consumerContainer" -}}
{{- $root := first . -}}
{{- $group := last . -}}
name: consumer
{{ include "drainq.container" (list $root $group.image $group.resources) }}
command: {{ toJson $group.command }}
env: {{ include "drainq.env" (list (include "drainq.consumerEnv" .) $group.env) }}
{{- with $group.envFrom }}
envFrom: {{ toJson . }}
{{- end }}
volumeMounts:
  - {name: consumer-key, mountPath: /keys, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- with $group.volumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{- define "drainq.consumerPod" -}}
{{- $root := first . -}}
{{- $group := last . -}}
{{ include "drainq.pod" . }}
# A consumer exits at most 4 s after its grace.
terminationGracePeriodSeconds: {{ add $group.graceSeconds 10 }}
volumes:
  - {name: tmp, emptyDir: {}}
  {{- include "drainq.keyVolume" (list $root "consumer" $group.key) | nindent 2 }}
  {{- with $group.volumes }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}
