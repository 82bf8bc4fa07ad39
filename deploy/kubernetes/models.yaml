# The volume that all replicas share, with a directory for each release of the models. It is not in
# the kustomization, so that deleting the replicas leaves the models.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: gemmd-models
spec:
  # Add a storageClassName if the default class cannot be shared between nodes.
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
