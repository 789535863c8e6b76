{{- $name := include "drainq.name" . }}
{{- $component := list . "producer" }}
{{- $producer := .Values.producer }}
{{- $pair := .Values.postgres.secret }}
{{- if gt (len $name) 52 }}
{{- fail (printf "a StatefulSet cannot make pods with a name as long as %s; choose a shorter one for the release" $name) }}
{{- end }}
{{- $deployed := lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
{{- if and $deployed (ne (empty $pair) (hasKey $deployed.spec "volumeClaimTemplates")) }}
{{- fail (printf "this would change the store, and leave the jobs behind in the old one; move them, and delete the StatefulSet %s first" $name) }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "drainq.labels" $component | nindent 4 }}
spec:
  replicas: {{ include "drainq.producers" . }}
  serviceName: {{ $name }}
  # Neither of a pair waits for the other to start. Upgrades still take one at a time.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "drainq.selector" $component | nindent 6 }}
  template:
    metadata: {{- include "drainq.podMetadata" (append $component $producer) | nindent 6 }}
    spec:
      {{- include "drainq.pod" (list . $producer) | nindent 6 }}
      {{- if and $pair (not $producer.affinity) }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "drainq.selector" $component | nindent 20 }}
      {{- end }}
      terminationGracePeriodSeconds: 15
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- include "drainq.keyVolume" (list . "producer" "producer.key") | nindent 8 }}
              - {key: access.list, path: access.list}
        {{- with $producer.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
      containers:
        - name: producer
          {{- include "drainq.container" (list . (include "drainq.image" .) $producer.resources) | nindent 10 }}
          command:
            - sh
            - -c
            - |
              {{ include "drainq.anyAddress" . }}
              export DRAINQ_LISTEN="${DRAINQ_LISTEN:-$any:7750}" DRAINQ_HTTP="${DRAINQ_HTTP:-$any:8080}"
              exec drainq serve
          env: {{ include "drainq.env" (list (include "drainq.producerEnv" .) $producer.env) }}
          ports:
            - {name: clients, containerPort: 7750}
            - {name: jobs, containerPort: 7751}
            - {name: results, containerPort: 7752}
            - {name: http, containerPort: 8080}
          volumeMounts:
            - {name: producer-key, mountPath: /keys, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if not $pair }}
            - {name: data, mountPath: /var/lib/drainq}
            {{- end }}
            {{- with $producer.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
          # A large store may take minutes to be upgraded.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 600
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 4
          readinessProbe:
            {{- if $pair }}
            # A standby fails /readyz, but must count as ready, or no upgrade would get past it.
            exec:
              command:
                - sh
                - -c
                - drainq status --connect 127.0.0.1:7750 --connect-timeout 2s --json | grep -Eq '"store":"(ok|standby)"'
            {{- else }}
            httpGet: {path: /readyz, port: http}
            {{- end }}
            periodSeconds: 5
            timeoutSeconds: 5
      {{- if $pair }}
      initContainers:
        - name: proxy
          {{- include "drainq.container" (list . .Values.postgres.proxy.image .Values.postgres.proxy.resources) | nindent 10 }}
          restartPolicy: Always
          command:
            - sh
            - -c
            - |
              {{ include "drainq.anyAddress" . }}
              printf %s "$CONFIG" >/tmp/haproxy.cfg && ANY=$any exec haproxy -W -db -f /tmp/haproxy.cfg
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - name: CONFIG
              value: {{ tpl (.Files.Get "files/haproxy.cfg") . | quote }}
          ports:
            - {name: proxy, containerPort: 8081}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      {{- end }}
  {{- if not $pair }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.volume.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.volume.size | quote }}}
  {{- end }}
{{- /* A budget for a single producer could only keep its node from ever being drained. */}}
{{- if $pair }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "drainq.labels" $component | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "drainq.selector" $component | nindent 6 }}
{{- end }}
