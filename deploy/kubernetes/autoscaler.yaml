# Brokers share no state, so more machines means more replicas.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: glovebox
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: glovebox
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
