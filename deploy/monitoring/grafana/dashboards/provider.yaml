# Grafana loads the dashboards that lie beside this file.
apiVersion: 1
providers:
  - name: gemmd
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
