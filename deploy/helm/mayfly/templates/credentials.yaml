{{- if not (and .Values.database.existingSecret .Values.bucket.existingSecret) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "mayfly.name" . }}-credentials
  labels:
    {{- include "mayfly.labels" . | nindent 4 }}
data:
  {{- if not .Values.database.existingSecret }}
  {{ .Values.database.existingSecretKey | quote }}: {{ .Values.database.url | b64enc | quote }}
  {{- end }}
  {{- if not .Values.bucket.existingSecret }}
  AWS_ACCESS_KEY_ID: {{ .Values.bucket.accessKeyId | b64enc | quote }}
  AWS_SECRET_ACCESS_KEY: {{ .Values.bucket.secretAccessKey | b64enc | quote }}
  {{- end }}
{{- end }}
