# Scrapes roles that run on this host, on their usual ports. docs/monitoring.md covers Kubernetes.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: llmspool
    static_configs:
      - targets: ["127.0.0.1:8000", "127.0.0.1:8001", "127.0.0.1:8002"] # api, relay, worker
