apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "mayfly.name" . }}-api
  labels:
    {{- include "mayfly.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "mayfly.selector" . | nindent 6 }}
      app.kubernetes.io/component: api
