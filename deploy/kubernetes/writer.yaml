# A gemmd that fills one release's directory, and is then deleted. It listens on the pod's loopback,
# which `kubectl port-forward` reaches.
apiVersion: v1
kind: Pod
metadata:
  name: gemmd-writer
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: gemmd
      image: gemmd:0.2.0
      env:
        - {name: GEMMD_LISTEN, value: "127.0.0.1:8000"}
        - {name: GEMMD_DATA_DIR, value: /models/release-1}
      resources:
        requests: {cpu: "1", memory: 2Gi}
        limits: {cpu: "2", memory: 2Gi}
      # The kubelet cannot reach the pod's loopback.
      readinessProbe:
        exec: {command: [/usr/bin/gemmd, --health-check]}
        periodSeconds: 2
        timeoutSeconds: 4
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: models, mountPath: /models}
  volumes:
    - name: models
      persistentVolumeClaim: {claimName: gemmd-models}
