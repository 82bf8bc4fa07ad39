apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: gemmd
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: gemmd}
  minReplicas: 3
  maxReplicas: 12
  metrics:
    # At 60%, two of three replicas can carry the load of all.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
