apiVersion: batch/v1
kind: Job
metadata:
  name: llmspool-migrate
  labels: { app.kubernetes.io/component: migrate }
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: { app.kubernetes.io/component: migrate }
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: llmspool
          args: [migrate]
          envFrom:
            - secretRef: { name: llmspool }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 512Mi }
