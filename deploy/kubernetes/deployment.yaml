# The replicas. Their number is the autoscaler's to set.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gemmd
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: gemmd
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  minReadySeconds: 5
  template:
    metadata:
      labels: *labels
    spec:
      # The pause before stopping, a job's default timeout of a minute, and some to spare.
      terminationGracePeriodSeconds: 75
      automountServiceAccountToken: false
      # The Service's variables would begin with GEMMD_, as the settings do.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      containers:
        - name: gemmd
          image: gemmd:0.2.0
          args:
            - --read-only
            - --api-key-file=/etc/gemmd/key
            - --log-format=json
          env:
            - {name: GEMMD_LISTEN, value: "0.0.0.0:8000"}
            # Naming another directory rolls its models out, and a rollback brings these back.
            - {name: GEMMD_DATA_DIR, value: /models/release-1}
            # With this Secret the replicas share collections, and take writes to them.
            - name: GEMMD_DATABASE
              valueFrom:
                secretKeyRef: {name: gemmd-database, key: url, optional: true}
          ports:
            - {name: http, containerPort: 8000}
          # The limits also set --threads and --max-memory.
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
          # Ten minutes to load and pack the models.
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # gemmd refuses work from SIGTERM on, so the Service must have stopped sending it by then.
          # The kubelet does the waiting, since the image has no shell.
          lifecycle:
            preStop:
              sleep: {seconds: 10}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: key, mountPath: /etc/gemmd, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: gemmd-models, readOnly: true}
        - name: key
          secret:
            secretName: gemmd
            items: [{key: key, path: key}]
