# The rules expect the job to be named "firmon".
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: firmon
    static_configs:
      - targets: ["127.0.0.1:8750"]
    # Off loopback, give Prometheus the token of http.read_token_file:
    # scheme: https
    # authorization:
    #   credentials_file: /etc/prometheus/firmon-token
