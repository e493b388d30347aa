apiVersion: 1
providers:
  - name: raftconf
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
