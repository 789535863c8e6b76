# docs/kubernetes.md explains these.

# Built from drainq's Dockerfile. Required.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret with the files of `drainq keygen`. Each container is given only the files that it needs.
keys:
  secret: drainq-keys
  # Both need only the role `reader`.
  trial: trial.key
  prometheus: prometheus.token

producer:
  # Such as DRAINQ_KEEP and DRAINQ_LOG_FORMAT, in a container's format. They replace the chart's own.
  env: []
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  podAnnotations: {}
  podLabels: {}
  serviceAccountName: ""
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  # If empty, a pair prefers two nodes.
  affinity: {}
  topologySpreadConstraints: []
  volumes: []
  volumeMounts: []

# The store, unless postgres.secret is set.
volume:
  size: 10Gi
  storageClassName: ""

postgres:
  # A Secret that holds the database's URL. With it there are two producers, and no volume.
  secret: ""
  key: uri
  # HAProxy, beside each of the two, passes HTTP to the active one.
  proxy:
    image: haproxy:lts
    resources:
      requests: {cpu: 50m, memory: 64Mi}

# Needs the Prometheus Operator.
podMonitor:
  enabled: false
  interval: 15s
  labels: {}

# A Deployment for each entry, which has a command and any of consumerDefaults' settings.
#   thumbs:
#     image: registry.example.com/thumbnailer:v42
#     command: [drainq-consumer, thumbs, --, thumbnail.sh, "{}"]
consumers: {}

consumerDefaults:
  # If empty, drainq's own.
  image: ""
  # Its file in keys.secret.
  key: consumer.key
  replicas: 2
  slots: 4
  # How long running jobs may go on after SIGTERM. Set it above your longest job.
  graceSeconds: 25
  # How long a new pod may take to become healthy.
  startSeconds: 120
  # Of the disruption budget.
  maxUnavailable: 1
  # Names the code in the release's label. If empty, the image's tag.
  release: ""
  trial:
    enabled: true
    seconds: 120
    # Also stop an upgrade that got too few jobs for a verdict.
    strict: false
  autoscaling:
    enabled: false
    minReplicas: 1
    maxReplicas: 10
    # If empty, the queue that has the entry's name.
    queues: []
    # Prometheus's address. With it KEDA scales, and without it a HorizontalPodAutoscaler.
    kedaPrometheus: ""
    behavior: {}
  env: []
  envFrom: []
  resources: {}
  podAnnotations: {}
  podLabels: {}
  serviceAccountName: ""
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  volumes: []
  volumeMounts: []

# For every pod and container. They meet the restricted Pod Security level.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
