apiVersion: 1
providers:
  - name: poolstream
    folder: poolstream
    type: file
    options: { path: /etc/grafana/dashboards }
