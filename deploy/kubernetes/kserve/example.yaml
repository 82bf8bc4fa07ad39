# Serves every model of one release. KServe's URL for a service names the model like the service.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: search
spec:
  predictor:
    minReplicas: 2
    model:
      modelFormat: {name: gemmd}
      runtime: gemmd
      protocolVersion: v2
      storageUri: pvc://gemmd-models/release-1
