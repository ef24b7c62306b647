# Traefik as an ingress proxy behind a Service that keeps the client's address.
# docs/traffic.md says what to adapt.
apiVersion: v1
kind: Namespace
metadata:
  name: traefik
---
apiVersion: v1
kind: Service
metadata:
  name: traefik
  namespace: traefik
  annotations:
    # For amphora. Remove it on OVN, whose packets have the client's address already.
    loadbalancer.openstack.org/proxy-protocol: v2
spec:
  type: LoadBalancer
  # With Cluster, kube-proxy would replace the sender's address with a node's.
  externalTrafficPolicy: Local
  selector:
    app: traefik
  ports:
    - { name: web, port: 80, targetPort: 8000 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: traefik
  namespace: traefik
spec:
  replicas: 2
  selector:
    matchLabels:
      app: traefik
  template:
    metadata:
      labels:
        app: traefik
    spec:
      serviceAccountName: traefik
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app: traefik
      containers:
        - name: traefik
          image: traefik:v3.7.1
          args:
            - --providers.kubernetesIngress
            - --entryPoints.web.address=:8000
            # The subnet that the amphorae connect from. Whoever is in it may claim any address.
            - --entryPoints.web.proxyProtocol.trustedIPs=10.0.0.0/20
            - --entryPoints.traefik.address=:8080
            - --ping
            - --global.checkNewVersion=false
          readinessProbe:
            httpGet: { path: /ping, port: 8080 }
            periodSeconds: 2
          # The pod serves on while its node is taken out of the load balancer.
          lifecycle:
            preStop:
              sleep: { seconds: 20 }
          securityContext:
            runAsUser: 65532
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: traefik
spec:
  controller: traefik.io/ingress-controller
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: traefik
  namespace: traefik
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: traefik
rules:
  - apiGroups: [""]
    resources: [configmaps, nodes, secrets, services]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingressclasses, ingresses]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: traefik
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: traefik
subjects:
  - kind: ServiceAccount
    name: traefik
    namespace: traefik
