{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "occm.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "occm.metadata" (list . (include "occm.selector" . | fromYaml)) | nindent 2 }}
spec:
  selector:
    {{- include "occm.selector" . | nindent 4 }}
  # A pod that is not ready has the metrics that say why.
  publishNotReadyAddresses: true
  ports:
    - name: http
      port: 10258
      targetPort: {{ include "occm.port" . }}
      protocol: TCP
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "occm.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "occm.metadata" (list . .Values.serviceMonitor.additionalLabels) | nindent 2 }}
spec:
  jobLabel: component
  selector:
    matchLabels:
      {{- include "occm.selector" . | nindent 6 }}
  endpoints:
    - port: http
      scheme: https
      interval: 30s
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig:
        # The certificate is self-signed unless --tls-cert-file gives another.
        insecureSkipVerify: true
{{- end }}
{{- $rule := .Values.prometheusRule | default dict }}
{{- if $rule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "occm.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "occm.metadata" (list . $rule.additionalLabels) | nindent 2 }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
