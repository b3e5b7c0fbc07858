{{- $api := .Values.api }}
{{- $credentials := printf "%s-credentials" (include "mayfly.name" .) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "mayfly.name" . }}-api
  labels:
    {{- include "mayfly.labels" . | nindent 4 }}
spec:
  replicas: {{ int $api.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "mayfly.selector" . | nindent 6 }}
      app.kubernetes.io/component: api
  template:
    metadata:
      labels:
        {{- include "mayfly.selector" . | nindent 8 }}
        app.kubernetes.io/component: api
      annotations:
        checksum/credentials: {{ list .Values.database .Values.bucket | toJson | sha256sum | quote }}
        {{- with $api.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "mayfly.pod" (list . $api) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "mayfly.selector" . | nindent 14 }}
              app.kubernetes.io/component: api
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: api
          {{- include "mayfly.image" . | nindent 10 }}
          args:
            - serve
            - --keys-dir=/etc/mayfly/keys
            # Beneath the volume, whose root is not this user's.
            - --data-dir=/var/lib/mayfly/data
            - --cache-dir=/var/lib/mayfly/cache
            - --listen=:7780
            - --behind-proxy
            - --ingress-listen=:7782
            - --host-timeout={{ $api.hostTimeout }}
            {{- with $api.ingressDomain }}
            - {{ print "--ingress-domain=" . | quote }}
            {{- end }}
            {{- with $api.sandboxRange }}
            - --sandbox-range={{ . }}
            {{- end }}
            {{- with $api.metricsPort }}
            - --metrics-listen=:{{ int . }}
            {{- end }}
            {{- range $api.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: MAYFLY_DATABASE
              valueFrom:
                secretKeyRef:
                  name: {{ .Values.database.existingSecret | default $credentials | quote }}
                  key: {{ .Values.database.existingSecretKey | quote }}
            - name: MAYFLY_BUCKET
              value: {{ .Values.bucket.url | quote }}
            {{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" "AWS_SESSION_TOKEN" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef:
                  name: {{ $.Values.bucket.existingSecret | default $credentials | quote }}
                  key: {{ . }}
                  optional: {{ eq . "AWS_SESSION_TOKEN" }}
            {{- end }}
            {{- range $api.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: api, containerPort: 7780}
            - {name: ingress, containerPort: 7782}
            {{- with $api.metricsPort }}
            - {name: metrics, containerPort: {{ int . }}}
            {{- end }}
          # Not /readyz: that waits for a host, and hosts join through the Service.
          startupProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: api}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The Service goes on sending requests for a moment.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources: {{ $api.resources | default dict | toJson }}
          volumeMounts:
            - {name: keys, mountPath: /etc/mayfly/keys, readOnly: true}
            - {name: data, mountPath: /var/lib/mayfly}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: keys
          secret:
            secretName: {{ include "mayfly.keysSecret" . | quote }}
            defaultMode: 288 # 0440
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
