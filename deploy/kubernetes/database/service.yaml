apiVersion: v1
kind: Service
metadata:
  name: gemmd-database
spec:
  selector:
    app.kubernetes.io/name: gemmd-database
  ports:
    - {name: postgres, port: 5432, targetPort: postgres}
