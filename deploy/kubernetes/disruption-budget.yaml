apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluis
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: sluis}
  maxUnavailable: 1
  # Or a database that is down would keep every node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
