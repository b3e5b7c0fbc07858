{{- if not .Values.keys.existingSecret }}
{{- $name := include "mayfly.keysSecret" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels:
    {{- include "mayfly.labels" . | nindent 4 }}
  annotations:
    # Nothing in the bucket can be read without secret.key.
    helm.sh/resource-policy: keep
data:
  secret.key: {{ get $kept "secret.key" | default (randBytes 32) | quote }}
  admin.key: {{ get $kept "admin.key" | default (randAlphaNum 40 | b64enc) | quote }}
  join.token: {{ get $kept "join.token" | default (randAlphaNum 40 | b64enc) | quote }}
{{- end }}
