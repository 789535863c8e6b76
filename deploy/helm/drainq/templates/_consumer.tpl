{{/* The settings of a group of consumers, with the defaults filled in, as JSON. Takes (list $ NAME). */}}
{{- define "drainq.group" -}}
{{- $root := first . }}
{{- $name := last . }}
{{- $group := mergeOverwrite (deepCopy $root.Values.consumerDefaults) (deepCopy (get $root.Values.consumers $name)) }}
{{- if not $group.command }}{{ fail (printf "consumers.%s needs a command" $name) }}{{ end }}
{{- $image := $group.image | default (include "drainq.image" $root) }}
{{- $tag := regexFind "[^:/]*$" $image | trunc 40 }}
{{- $digest := list $image $group.command $group.env $group.envFrom | toJson | sha256sum | trunc 8 }}
{{- /* With the group's name in the label, one group's verdict cannot stand for another's. */}}
{{- $release := printf "%s-%s-%s" $name ($group.release | default $tag) $digest }}
{{- $deployment := printf "%s-consumer-%s" (include "drainq.name" $root) $name }}
{{- mergeOverwrite $group (dict "image" $image "release" $release "deployment" $deployment) | toJson }}
{{- end }}

{{/* Takes (list $ GROUP), as does drainq.consumerPod. */}}
{{- define "drainq.consumerContainer" -}}
{{- $root := first . -}}
{{- $group := last . -}}
name: consumer
{{ include "drainq.container" (list $root $group.image $group.resources) }}
command: {{ toJson $group.command }}
env:
  - {name: DRAINQ_CONNECT, value: {{ include "drainq.connect" $root | quote }}}
  - {name: DRAINQ_CREDENTIALS, value: /keys/consumer.key}
  - {name: DRAINQ_SLOTS, value: "{{ int $group.slots }}"}
  - {name: DRAINQ_GRACE, value: {{ int $group.graceSeconds }}s}
  - {name: DRAINQ_RELEASE, value: {{ $group.release | quote }}}
  - {name: TMPDIR, value: /tmp}
  {{- with $group.env }}{{ toYaml . | nindent 2 }}{{ end }}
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
