{{- /*
Before an upgrade changes anything, one consumer of each new release works beside all the old ones
until the producer has a verdict. It is a sidecar, so it is drained as soon as the verdict is in.
*/}}
{{- range $name, $_ := .Values.consumers }}
{{- $group := include "drainq.group" (list $ $name) | fromJson }}
{{- $deployed := lookup "apps/v1" "Deployment" $.Release.Namespace $group.deployment }}
{{- $job := printf "%s-trial-%s" (include "drainq.name" $) $name }}
{{- /* Checked at the installation, or only the first upgrade would fail. */}}
{{- if and $group.trial.enabled (gt (len $job) 63) }}
{{- fail (printf "the name %s is too long for a Job; shorten the release's or the entry's" $job) }}
{{- end }}
{{- $on_duty := or $group.replicas $group.autoscaling.enabled }}
{{- if and $group.trial.enabled $on_duty (ne $group.release (dig "metadata" "annotations" "drainq/release" $group.release $deployed)) }}
{{- $component := list $ (print "trial-" $name) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $job }}
  labels: {{- include "drainq.labels" $component | nindent 4 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 0
  # For a pod that never runs, as when its image cannot be pulled.
  activeDeadlineSeconds: {{ add $group.startSeconds $group.trial.seconds $group.graceSeconds 20 }}
  ttlSecondsAfterFinished: 86400
  template:
    metadata: {{- include "drainq.podMetadata" (append $component $group) | nindent 6 }}
    spec:
      restartPolicy: Never
      {{- include "drainq.consumerPod" (list $ $group) | nindent 6 }}
        {{- include "drainq.keyVolume" (list $ "trial" $.Values.keys.trial) | nindent 8 }}
      initContainers:
        - {{ include "drainq.consumerContainer" (list $ $group) | indent 10 | trim }}
          restartPolicy: Always
      containers:
        - name: verdict
          {{- $resources := dict "cpu" "100m" "memory" "64Mi" }}
          {{- include "drainq.container" (list $ (include "drainq.image" $) (dict "requests" $resources "limits" $resources)) | nindent 10 }}
          command:
            - sh
            - -c
            - {{ $.Files.Get "files/await-verdict.sh" | quote }}
            - await-verdict.sh
            - {{ $group.release | quote }}
            - "{{ int $group.trial.seconds }}"
            - "{{ $group.trial.strict }}"
            - "{{ int $group.startSeconds }}"
          env:
            - {name: DRAINQ_CONNECT, value: {{ include "drainq.connect" $ | quote }}}
            - {name: DRAINQ_CREDENTIALS, value: /keys/trial.key}
          volumeMounts:
            - {name: trial-key, mountPath: /keys, readOnly: true}
            - {name: tmp, mountPath: /tmp}
{{- end }}
{{- end }}
