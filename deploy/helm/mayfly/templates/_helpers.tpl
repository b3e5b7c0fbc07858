{{/* Short enough for any suffix. */}}
{{- define "mayfly.name" -}}
{{ contains "mayfly" .Release.Name | ternary .Release.Name (printf "%s-mayfly" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "mayfly.selector" -}}
app.kubernetes.io/name: mayfly
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "mayfly.labels" -}}
{{ include "mayfly.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "mayfly.keysSecret" -}}
{{ .Values.keys.existingSecret | default (printf "%s-keys" (include "mayfly.name" .)) }}
{{- end }}

{{- define "mayfly.image" -}}
image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* What both kinds of pod have. It takes the root, and the values of one kind. */}}
{{- define "mayfly.pod" -}}
{{- $root := first . }}
{{- $values := last . -}}
automountServiceAccountToken: false
# A Service called mayfly would otherwise set variables that begin with MAYFLY_.
enableServiceLinks: false
nodeSelector: {{ merge (dict "kubernetes.io/os" "linux" "kubernetes.io/arch" "amd64") ($values.nodeSelector | default dict) | toJson }}
{{- range $field := list "tolerations" "affinity" "priorityClassName" }}
{{- with get $values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}
