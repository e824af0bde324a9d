# Three replicas of tombolad; see docs/deploy.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tombola
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: tombola}
  template:
    metadata:
      labels: {app: tombola}
    spec:
      # The drain's delay and timeout, and the 5 s that stopping may take, fit in this.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tombolad
          image: tombola:0.2.0
          args:
            - --listen=0.0.0.0:7466
            - --metrics=0.0.0.0:9466
            # gRPC probes speak no TLS. The token and the NetworkPolicy keep strangers out.
            - --trusted-network
            - --token-file=/run/secrets/tombola/token
            - --threads=2
            - --drain-delay=5
            - --drain-timeout=15
            - --log-format=json
          ports:
            - {name: grpc, containerPort: 7466}
            - {name: metrics, containerPort: 9466}
          readinessProbe:
            grpc: {port: 7466, service: tombola.v1.TombolaService}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            grpc: {port: 7466}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /run/secrets/tombola, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: tombola, defaultMode: 288}  # 0440
---
# Headless, so that the name resolves to every ready replica and a handle can move between them.
apiVersion: v1
kind: Service
metadata:
  name: tombola
spec:
  clusterIP: None
  selector: {app: tombola}
  ports:
    - {name: grpc, port: 7466, appProtocol: grpc}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tombola
spec:
  podSelector:
    matchLabels: {app: tombola}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {tombola-client: "true"}
      ports:
        - port: grpc
        - port: metrics
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tombola
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: tombola}
