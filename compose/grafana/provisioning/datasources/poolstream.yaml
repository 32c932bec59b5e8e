apiVersion: 1
datasources:
  - name: poolstream
    uid: poolstream
    type: grafana-opensearch-datasource
    access: proxy
    url: http://opensearch:9200
    isDefault: true
    jsonData:
      database: poolstream-*
      timeField: "@timestamp"
      timeInterval: 1m
      flavor: opensearch
      version: 3.5.0
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData: { timeInterval: 1m }
