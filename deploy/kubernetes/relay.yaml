apiVersion: apps/v1
kind: Deployment
metadata:
  name: llmspool-relay
  labels: { app.kubernetes.io/component: relay }
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/component: relay }
  template:
    metadata:
      labels: { app.kubernetes.io/component: relay }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8001", prometheus.io/path: /metrics }
    spec:
      terminationGracePeriodSeconds: 30
      containers:
        - name: relay
          image: llmspool
          args: [relay, --host, 0.0.0.0]
          ports:
            - { name: http, containerPort: 8001 }
          envFrom:
            - secretRef: { name: llmspool }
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
            requests: { cpu: 100m, memory: 192Mi }
            limits: { memory: 512Mi }
