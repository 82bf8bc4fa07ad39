# Scrapes the gemmd of deploy/compose.yaml.
global:
  # Short, so that a load test shows as it runs. The alerts work with up to 30s.
  scrape_interval: 2s
  evaluation_interval: 15s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: gemmd
    static_configs:
      - targets: ["gemmd:8000"]
