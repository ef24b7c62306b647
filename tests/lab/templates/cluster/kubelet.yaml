apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509: { clientCAFile: $state/etc/pki/ca.crt }
cgroupDriver: cgroupfs
volumePluginDir: /var/lib/kubelet/flex
# A changed Secret reaches its volume in seconds, not in a minute.
syncFrequency: 5s
# A pod may set it for its own network namespace.
allowedUnsafeSysctls: [net.ipv4.tcp_max_tw_buckets]
# The rest keeps the kubelet from judging or changing the machine that all nodes share.
protectKernelDefaults: true
oomScoreAdj: 0
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: { memory.available: 10Mi }
