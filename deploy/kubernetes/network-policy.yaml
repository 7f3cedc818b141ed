# Only labelled orchestrators in this namespace may connect, and a broker may connect to nothing.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: glovebox
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: glovebox
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              glovebox-client: "true"
      ports:
        - port: websocket
