# Serves every model of one release. KServe's URL for a service names the model like the service.
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: search
  annotations:
    # KServe's default is Knative, which allows no preStop hook.
    serving.kserve.io/deploymentMode: RawDeployment
spec:
  predictor:
    minReplicas: 2
    # The pause before stopping, a job's default timeout of a minute, and some to spare.
    terminationGracePeriodSeconds: 75
    model:
      modelFormat: {name: gemmd}
      runtime: gemmd
      protocolVersion: v2
      storageUri: pvc://gemmd-models/release-1
