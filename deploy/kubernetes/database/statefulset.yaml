# One PostgreSQL, for the collections. For failover and backup, use an operator or a managed service
# instead. It is not in the kustomization, so that deleting the replicas leaves it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gemmd-database
spec:
  serviceName: gemmd-database
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: gemmd-database
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: docker.io/library/postgres:17.6
          env:
            - {name: POSTGRES_USER, value: gemmd}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: gemmd-database, key: password}
            # PostgreSQL must own its directory, and the volume's own belongs to root.
            - {name: PGDATA, value: /var/lib/postgresql/data/cluster}
          ports:
            - {name: postgres, containerPort: 5432}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=gemmd]}
            periodSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
