{{- if and .Values.secret.enabled .Values.secret.create }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Values.secret.name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  {{- include "occm.metadata" (list . nil) | nindent 2 }}
type: Opaque
data:
  cloud.conf: {{ include "occm.cloudConf" . | b64enc }}
{{- end }}
