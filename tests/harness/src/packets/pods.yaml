# `web` runs on every node, and `single` on n2 alone. Each answer opens with the node's name and the
# address that the pod saw. Then 8080 repeats the request's head, and 8081 whatever it is sent.
# 8053 is DNS over UDP, and doesn't tell the address.
apiVersion: v1
kind: ConfigMap
metadata: { name: servers }
data:
  start: |
    socat TCP6-LISTEN:8080,fork,reuseaddr,backlog=128 EXEC:/servers/http &
    socat TCP6-LISTEN:8081,fork,reuseaddr,backlog=128 EXEC:/servers/echo &
    echo nobody:x:65534:65534::/: > /etc/passwd
    exec dnsmasq --no-daemon --port=8053 --no-resolv --no-hosts --txt-record="node,$NODE ::"
  http: |
    #!/bin/sh
    while read -r line && [ ${#line} -gt 1 ]; do head="$head$line\n"; done
    printf "HTTP/1.0 200 OK\r\n\r\n$NODE $SOCAT_PEERADDR\n%b" "$head"
  echo: |
    #!/bin/sh
    echo "$NODE $SOCAT_PEERADDR"
    exec cat
---
apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: { name: web }
    spec:
      selector: { matchLabels: { app: web } }
      template:
        metadata: { labels: { app: web } }
        spec: &pod
          terminationGracePeriodSeconds: 0
          containers:
            - name: servers
              image: lab.invalid/servers:1
              command: [sh, /servers/start]
              env: [{ name: NODE, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }]
              volumeMounts: [{ name: servers, mountPath: /servers }]
          volumes: [{ name: servers, configMap: { name: servers, defaultMode: 0755 } }]
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: { name: single }
    spec:
      selector: { matchLabels: { app: single } }
      template:
        metadata: { labels: { app: single } }
        spec:
          <<: *pod
          nodeSelector: { kubernetes.io/hostname: n2 }
