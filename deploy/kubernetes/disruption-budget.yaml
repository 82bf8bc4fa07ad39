# Draining nodes takes one replica away at a time.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gemmd
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: gemmd
