apiVersion: v2
name: drainq
description: A durable job queue whose processes can be restarted at any moment
type: application
version: 0.2.0
appVersion: 0.2.0
# For sidecar containers.
kubeVersion: ">=1.29.0-0"
