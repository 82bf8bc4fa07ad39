# Teaches KServe the model format "gemmd": a data directory, which KServe puts at /mnt/models.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: gemmd
spec:
  supportedModelFormats:
    - {name: gemmd, version: "1", autoSelect: true}
  protocolVersions: [v2]
  containers:
    - name: kserve-container
      image: gemmd:0.2.0
      args:
        - --read-only
        - --data-dir=/mnt/models
        - --api-key-file=/etc/gemmd/key
        - --log-format=json
      env:
        - {name: GEMMD_LISTEN, value: "0.0.0.0:8080"}
      ports:
        - {containerPort: 8080, protocol: TCP}
      resources:
        requests: {cpu: "2", memory: 2Gi}
        limits: {cpu: "2", memory: 2Gi}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        timeoutSeconds: 3
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        timeoutSeconds: 5
      # gemmd refuses work from SIGTERM on, so the Service must have stopped sending it by then.
      lifecycle:
        preStop:
          sleep: {seconds: 10}
      securityContext:
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
      volumeMounts:
        - {name: key, mountPath: /etc/gemmd, readOnly: true}
  volumes:
    - name: key
      secret:
        secretName: gemmd
        items: [{key: key, path: key}]
