# mergeq on a Kafka, Redis and database that run elsewhere. Build the Dockerfile,
# push the image, name it below, and then:
#
#   mergeq token --scopes admin >tokens
#   kubectl create secret generic mergeq --from-file=tokens \
#     --from-literal=kafka=HOST:PORT --from-literal=redis=redis://... --from-literal=database=postgres://app:...
#   kubectl apply -f deploy/kubernetes.yaml
#
# For MySQL or MariaDB, the database is mysql://app:... (see docs/reference/mysql.md).
#
# On PostgreSQL, mergeq keeps its own tables in the schema mergeq, and a user's new tables go to the schema
# of that user's name. So give the user another name, or run: ALTER ROLE mergeq SET search_path = public;
#
# This serves plain HTTP inside the cluster. For TLS, add tls.crt and tls.key to the secret and
# its volume, point MERGEQ_TLS_CERT and MERGEQ_TLS_KEY at them, and give the probes `scheme: HTTPS`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mergeq
  labels:
    app.kubernetes.io/name: mergeq
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: mergeq
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mergeq
    spec:
      automountServiceAccountToken: false
      # A Service named mergeq would otherwise inject MERGEQ_* variables, which is where settings are read from.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 65
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: mergeq
      containers:
        - name: mergeq
          image: example.invalid/mergeq:VERSION
          ports:
            - name: http
              containerPort: 8080
          env:
            - name: MERGEQ_KAFKA
              valueFrom:
                secretKeyRef: {name: mergeq, key: kafka}
            - name: MERGEQ_REDIS
              valueFrom:
                secretKeyRef: {name: mergeq, key: redis}
            - name: MERGEQ_DATABASE
              valueFrom:
                secretKeyRef: {name: mergeq, key: database}
            - name: MERGEQ_TOKENS_FILE
              value: /etc/mergeq/tokens
          # mergeq stays within 1 GiB. The rest is for the kernel's socket buffers and file cache.
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 1280Mi}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          # Not /readyz, which fails on every pod at once when Kafka is down. That would take reads,
          # the dashboard and the switch to direct mode out of the Service when they are most needed.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # Keeps serving until the Service has stopped sending requests here.
            preStop:
              exec:
                command: [sleep, "5"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: secrets, mountPath: /etc/mergeq, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: secrets
          secret:
            secretName: mergeq
            defaultMode: 0440
            items:
              - {key: tokens, path: tokens}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: mergeq
  labels:
    app.kubernetes.io/name: mergeq
spec:
  selector:
    app.kubernetes.io/name: mergeq
  ports:
    - name: http
      port: 8080
      targetPort: http
