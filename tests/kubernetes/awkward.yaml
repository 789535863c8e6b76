# Values that a template could easily spoil.
image: drainq:1
consumerDefaults:
  replicas: 3
  tolerations: [{key: spot, operator: Exists, effect: NoExecute, tolerationSeconds: 10000000}]
consumers:
  off-duty:
    replicas: 0
    maxUnavailable: 25%
    graceSeconds: 1000000
    command: [sh, -c, "exec worker <'a: b' # {{ é }} \"\\\n", "no", "010"]
    env: [{name: TEXT, value: "  one\n\ntwo: #\n\n"}]
