# The Secret `cloud-config` is left out, so that applying this never overwrites your credentials.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - daemonset.yaml
