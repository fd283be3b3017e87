apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: sluis
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: sluis}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
  behavior:
    # Slowly, since a pod that goes takes its sessions' variables with it.
    scaleDown:
      stabilizationWindowSeconds: 900
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
