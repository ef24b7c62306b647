apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: openstack-cloud-controller-manager
  namespace: kube-system
  labels:
    k8s-app: openstack-cloud-controller-manager
spec:
  selector:
    matchLabels:
      k8s-app: openstack-cloud-controller-manager
  template:
    metadata:
      labels:
        k8s-app: openstack-cloud-controller-manager
    spec:
      serviceAccountName: cloud-controller-manager
      priorityClassName: system-cluster-critical
      # The pod network and cluster DNS cannot start until this pod has initialized the nodes.
      hostNetwork: true
      dnsPolicy: Default
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              # Installers disagree on this label's value.
              - matchExpressions:
                  - { key: node-role.kubernetes.io/control-plane, operator: Exists }
      tolerations:
        - { key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists }
        - { key: node.kubernetes.io/not-ready, operator: Exists }
        - { key: node-role.kubernetes.io/control-plane, operator: Exists }
        - { key: node-role.kubernetes.io/master, operator: Exists }
        - { key: CriticalAddonsOnly, operator: Exists }
      securityContext:
        runAsUser: 1001
        runAsGroup: 1001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: openstack-cloud-controller-manager
          image: openstack-cloud-controller-manager:0.1.0
          args:
            - /bin/openstack-cloud-controller-manager
            - --cloud-config=$(CLOUD_CONFIG)
            - --cluster-name=$(CLUSTER_NAME)
            - --bind-address=127.0.0.1
          env:
            - name: CLOUD_CONFIG
              value: /etc/config/cloud.conf
            # Part of every load balancer's name. Keep the one that your cluster already uses.
            - name: CLUSTER_NAME
              value: kubernetes
          # A node has no address, and so its pods have none, until it is initialized.
          livenessProbe:
            httpGet: { scheme: HTTPS, host: 127.0.0.1, port: 10258, path: /livez }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { scheme: HTTPS, host: 127.0.0.1, port: 10258, path: /readyz }
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: cloud-config-volume
              mountPath: /etc/config
              readOnly: true
      volumes:
        - name: cloud-config-volume
          secret:
            secretName: cloud-config
