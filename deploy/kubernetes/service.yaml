apiVersion: v1
kind: Service
metadata:
  name: glovebox
spec:
  selector:
    app.kubernetes.io/name: glovebox
  ports:
    - name: websocket
      port: 8080
      targetPort: websocket
