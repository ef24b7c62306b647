apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: { kubeconfig: /etc/kubernetes/kube-proxy.kubeconfig }
mode: nftables
clusterCIDR: $pod_cidrs
oomScoreAdj: 0
# Zero keeps it from resizing the machine's connection table.
conntrack: { maxPerCore: 0 }
