# Each node needs deploy/seccomp.json as /var/lib/kubelet/seccomp/glovebox.json. The token is the
# key "token" of the secret "glovebox". The autoscaler sets the number of replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: glovebox
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: glovebox
  template:
    metadata:
      labels:
        app.kubernetes.io/name: glovebox
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause before SIGTERM, the drain, and two seconds for peers to read.
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: glovebox
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: Localhost
          localhostProfile: glovebox.json
        # On nodes with AppArmor, whose default profile forbids mounts, load
        # deploy/apparmor/glovebox and add this. Other nodes would refuse the pod for it.
        # appArmorProfile: {type: Localhost, localhostProfile: glovebox}
      containers:
        - name: glovebox
          image: glovebox:0.1.0
          args:
            - serve
            - --listen=0.0.0.0:8080
            - --token-file=/run/secrets/glovebox/token
            - --audit-log=/dev/stdout
            - --max-runs=4
            - --drain-ms=30000
          ports:
            - name: websocket
              containerPort: 8080
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # Four runs of 512 MiB and 64 MiB of scratch, the broker, the template and its spares.
          resources:
            requests: {cpu: "1", memory: 3Gi}
            limits: {memory: 3Gi}
          startupProbe:
            httpGet: {path: /healthz, port: websocket}
            periodSeconds: 2
            failureThreshold: 45
          readinessProbe:
            httpGet: {path: /healthz, port: websocket}
            periodSeconds: 2
          # Not /healthz: a broker that is merely busy says 503, and must not be restarted for it.
          livenessProbe:
            tcpSocket: {port: websocket}
          # New connections go elsewhere before the broker stops accepting them.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          volumeMounts:
            - name: token
              mountPath: /run/secrets/glovebox
              readOnly: true
      volumes:
        - name: token
          secret:
            secretName: glovebox
            defaultMode: 288 # 0440
