{{- $host := .Values.host }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "mayfly.name" . }}-host
  labels:
    {{- include "mayfly.labels" . | nindent 4 }}
spec:
  updateStrategy:
    rollingUpdate: {maxUnavailable: 1}
  # A new host must be able to take sandboxes before the next one drains.
  minReadySeconds: 30
  selector:
    matchLabels:
      {{- include "mayfly.selector" . | nindent 6 }}
      app.kubernetes.io/component: host
  template:
    metadata:
      labels:
        {{- include "mayfly.selector" . | nindent 8 }}
        app.kubernetes.io/component: host
      {{- with $host.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "mayfly.pod" (list . $host) | nindent 6 }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      terminationGracePeriodSeconds: {{ add $host.drainSeconds 60 }}
      {{- if $host.setup }}
      initContainers:
        - name: setup
          {{- include "mayfly.image" . | nindent 10 }}
          args: [setup, --cache-dir=/var/cache/mayfly, --vmm={{ $host.vmm }}]
          env: {{ $host.extraEnv | default list | toJson }}
          securityContext: {privileged: true, runAsUser: 0}
          resources: {{ $host.resources | default dict | toJson }}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/mayfly}
      {{- end }}
      containers:
        - name: host
          {{- include "mayfly.image" . | nindent 10 }}
          args:
            - host
            - {{ $host.joinURL | default (printf "http://%s.%s.svc:%d" (include "mayfly.name" .) .Release.Namespace (int .Values.api.service.port)) | print "--join=" | quote }}
            - --name=$(NODE_NAME)
            - --advertise=$(NODE_IP)
            - --listen=:{{ int $host.port }}
            - --drain-on-stop={{ int $host.drainSeconds }}s
            - --data-dir=/var/lib/mayfly
            - --cache-dir=/var/cache/mayfly
            - --vmm={{ $host.vmm }}
            {{- range $key, $value := $host.labels }}
            - {{ printf "--label=%s=%s" $key $value | quote }}
            {{- end }}
            {{- range $host.dnsUpstreams }}
            - {{ print "--dns-upstream=" . | quote }}
            {{- end }}
            {{- range $host.openRanges }}
            - {{ print "--open-range=" . | quote }}
            {{- end }}
            {{- range $host.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - name: NODE_IP
              valueFrom:
                fieldRef: {fieldPath: status.hostIP}
            - name: MAYFLY_JOIN_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ include "mayfly.keysSecret" . | quote }}
                  key: join.token
            {{- range $host.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: node, containerPort: {{ int $host.port }}}
            - {name: vxlan, containerPort: 7791, protocol: UDP}
          # There is no liveness probe, since a restart would end every VM.
          readinessProbe:
            tcpSocket: {port: node}
          securityContext: {privileged: true, runAsUser: 0}
          resources: {{ $host.resources | default dict | toJson }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/mayfly}
            - {name: cache, mountPath: /var/cache/mayfly}
      volumes:
        - name: data
          hostPath: {path: {{ quote $host.dataDir }}, type: DirectoryOrCreate}
        - name: cache
          hostPath: {path: {{ quote $host.cacheDir }}, type: DirectoryOrCreate}
