# Three shards. docs/deployment.md says how to make the secrets and how to change the number of shards.
apiVersion: v1
kind: ConfigMap
metadata:
  name: firmon
data:
  firmon.toml: |
    # Every shard connects to every publisher, and keeps its own share of the streams.
    [input]
    connect = ["tcp://line1.example:5555", "tcp://line2.example:5555"]
    curve = { key_file = "../secrets/daemon.key_secret", allow = "../publishers" }

    [output]
    bind = "tcp://0.0.0.0:5556"
    curve = { key_file = "../secrets/daemon.key_secret", allow = "../subscribers" }

    [http]
    bind = "0.0.0.0:8750"
    token_file = "../secrets/token"
    read_token_file = "../secrets/read-token"
    tls_cert = "../secrets/tls.crt"
    tls_key = "../secrets/tls.key"

    [storage]
    dir = "/var/lib/firmon/state"

    [streams."line*/*"]
    period = 64
    basis = "laguerre"
    order = 8
    pole = 0.7
---
# One volume for all shards: when their number changes, each takes its streams out of the others' stores.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: firmon
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
---
# Headless: each shard has its own name, firmon-I.firmon.NAMESPACE.svc.
apiVersion: v1
kind: Service
metadata:
  name: firmon
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: firmon
  ports:
    - { name: events, port: 5556 }
    - { name: https, port: 8750 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: firmon
spec:
  replicas: 3 # and SHARDS, below
  serviceName: firmon
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: firmon
  template:
    metadata:
      labels:
        app.kubernetes.io/name: firmon
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: firmon
          image: registry.example/firmon:0.2.0
          args: [run, /etc/firmon/config/firmon.toml, --shard, $(SHARD)/$(SHARDS)]
          env:
            - name: SHARDS
              value: "3"
            - name: SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            # Shards that start together on different processors must not compile into one folder.
            - name: FIRMON_CACHE
              value: /var/lib/firmon/cache/$(SHARD)
          ports:
            - { name: events, containerPort: 5556 }
            - { name: https, containerPort: 8750 }
          startupProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/firmon/config, readOnly: true }
            - { name: secrets, mountPath: /etc/firmon/secrets, readOnly: true }
            - { name: publishers, mountPath: /etc/firmon/publishers, readOnly: true }
            - { name: subscribers, mountPath: /etc/firmon/subscribers, readOnly: true }
            - { name: state, mountPath: /var/lib/firmon }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: firmon } }
        - { name: secrets, secret: { secretName: firmon, defaultMode: 288 } } # 0440
        - { name: publishers, configMap: { name: firmon-publishers } }
        - { name: subscribers, configMap: { name: firmon-subscribers } }
        - { name: state, persistentVolumeClaim: { claimName: firmon } }
        - { name: tmp, emptyDir: { sizeLimit: 1Gi } }
