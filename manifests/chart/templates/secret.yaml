{{- if and .Values.secret.enabled .Values.secret.create }}
{{- /* An upgrade that forgot its values would otherwise empty the Secret. */}}
{{- if not (or .Values.cloudConfigContents (.Values.cloudConfig | default dict).global .Values.extraEnv) }}
{{- fail "no credentials: set cloudConfig.global or cloudConfigContents, or secret.create=false to use your own Secret" }}
{{- end }}
{{- include "occm.refuseLostRestraints" . }}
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
