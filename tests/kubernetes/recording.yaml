# Laid over the documented values.
consumerDefaults:
  volumes:
    - {name: handler, persistentVolumeClaim: {claimName: handler}}
    - {name: record, persistentVolumeClaim: {claimName: record}}
  volumeMounts:
    - {name: handler, mountPath: /usr/local/bin, readOnly: true}
    - {name: record, mountPath: /record}
podMonitor:
  enabled: true
