global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts and the dashboard select this job.
  - job_name: raftconf
    static_configs:
      - targets: ["n1:8848", "n2:8848", "n3:8848"]
    # With client auth on, config_change_count names only the configs that this user may read.
    # basic_auth: {username: prometheus, password_file: /run/secrets/raftconf}
