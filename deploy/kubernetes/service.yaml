apiVersion: v1
kind: Service
metadata:
  name: gemmd
spec:
  selector:
    app.kubernetes.io/name: gemmd
  ports:
    - {name: http, port: 8000, targetPort: http, appProtocol: http}
