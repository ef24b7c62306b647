{{/*
A reload refuses a cloud.conf from which one of these keys has merely gone missing. An upgrade
restarts the pods, which then have no earlier file to compare with, so the chart compares.
*/}}
{{- define "occm.refuseLostRestraints" -}}
{{- $secret := lookup "v1" "Secret" .Release.Namespace .Values.secret.name }}
{{- $old := dig "data" "cloud.conf" "" $secret | b64dec }}
{{- $new := include "occm.cloudConf" . }}
{{- $off := "(false|no|off|0)\\b" }}
{{- range list
  (dict "section" "LoadBalancer" "key" "enabled" "inForce" $off "liftedBy" "true")
  (dict "section" "LoadBalancer" "key" "load-balancer-class" "inForce" "\\w" "liftedBy" "\"\"")
  (dict "section" "Node" "key" "delete-missing" "inForce" $off "liftedBy" "true") }}
  {{- /* The header, any lines that are no header, and then the key. */}}
  {{- $written := printf `(?im)^\s*\[\s*%s\s*\].*\n(\s*[^\[\s].*\n)*\s*%s\b` .section .key }}
  {{- $inForce := printf `%s[ \t]*=[ \t]*"?%s` $written .inForce }}
  {{- if and (regexMatch $inForce $old) (not (regexMatch $written $new)) }}
    {{- fail (printf "[%s] %s has gone missing from cloud.conf; put it back, or set it to %s if that is meant" .section .key .liftedBy) }}
  {{- end }}
{{- end }}
{{- end }}
