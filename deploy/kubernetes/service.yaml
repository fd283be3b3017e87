apiVersion: v1
kind: Service
metadata:
  name: sluis
spec:
  selector: {app.kubernetes.io/name: sluis}
  ports:
    - {name: http, port: 8750, targetPort: http}
