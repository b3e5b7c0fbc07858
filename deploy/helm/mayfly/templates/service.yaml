{{- $service := .Values.api.service }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "mayfly.name" . }}
  labels:
    {{- include "mayfly.labels" . | nindent 4 }}
  {{- with $service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $service.type }}
  selector:
    {{- include "mayfly.selector" . | nindent 4 }}
    app.kubernetes.io/component: api
  ports:
    - {name: api, port: {{ int $service.port }}, targetPort: api}
    - {name: ingress, port: {{ int $service.ingressPort }}, targetPort: ingress}
