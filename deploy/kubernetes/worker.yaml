apiVersion: apps/v1
kind: Deployment
metadata:
  name: llmspool-worker
  labels: { app.kubernetes.io/component: worker }
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/component: worker }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8002", prometheus.io/path: /metrics }
    spec:
      terminationGracePeriodSeconds: 45 # drain_seconds + database_timeout_seconds + 10
      containers:
        - name: worker
          image: llmspool
          args: [worker, --host, 0.0.0.0]
          ports:
            - { name: http, containerPort: 8002 }
          envFrom:
            - secretRef: { name: llmspool }
            - secretRef: { name: llmspool-providers }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 1Gi }
