# What the roles and the migration have in common.
- op: add
  path: /spec/template/spec/automountServiceAccountToken
  value: false
- op: add # Or the Service llmspool would set variables such as LLMSPOOL_PORT.
  path: /spec/template/spec/enableServiceLinks
  value: false
- op: add
  path: /spec/template/spec/securityContext
  value:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    seccompProfile: { type: RuntimeDefault }
- op: add
  path: /spec/template/spec/containers/0/securityContext
  value:
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities: { drop: [ALL] }
- op: add
  path: /spec/template/spec/volumes
  value:
    - name: settings
      configMap: { name: llmspool }
- op: add
  path: /spec/template/spec/containers/0/volumeMounts
  value:
    - { name: settings, mountPath: /etc/llmspool, readOnly: true }
- op: add
  path: /spec/template/spec/containers/0/env
  value:
    - { name: LLMSPOOL_CONFIG, value: /etc/llmspool/llmspool.toml }
