# docs/deploying.md has the Secrets that these refer to, and the order of applying.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [migrate.yaml, api.yaml, relay.yaml, worker.yaml]
images:
  - name: llmspool
    newName: registry.example.com/llmspool
    newTag: 0.2.1
labels:
  - pairs: { app.kubernetes.io/name: llmspool }
    includeSelectors: true
configMapGenerator: # Its name carries a hash, so a change of settings restarts the roles.
  - name: llmspool
    files: [llmspool.toml]
patches:
  - path: every-pod.yaml
    target: { kind: Deployment|Job }
