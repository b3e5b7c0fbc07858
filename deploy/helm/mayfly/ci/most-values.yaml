image: {repository: registry.example.com/mayfly, tag: "1", pullPolicy: Always, pullSecrets: [registry]}
database: {existingSecret: postgres, existingSecretKey: uri}
bucket: {url: "s3://mayfly?endpoint=https://s3.example.com", existingSecret: s3}
keys: {existingSecret: keys}
api:
  replicas: 3
  ingressDomain: https://example.net
  sandboxRange: 10.200.0.0/16
  hostTimeout: 90s
  metricsPort: 9464
  service: {type: LoadBalancer, port: 80, ingressPort: 8080, annotations: {example.com/internal: "true"}}
  extraArgs: [--default-egress=@none]
  extraEnv: [{name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector:4318"}]
  podAnnotations: {example.com/team: a}
  priorityClassName: system-cluster-critical
  nodeSelector: {pool: general}
  tolerations: [{key: spot, operator: Exists}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]
host:
  nodeSelector: {pool: metal}
  joinURL: https://mayfly.example.com
  port: 7800
  drainSeconds: 3600
  dataDir: /mnt/xfs/data
  cacheDir: /mnt/xfs/cache
  setup: false
  vmm: firecracker
  labels: {zone: a}
  dnsUpstreams: [192.0.2.53]
  openRanges: [10.1.0.0/24]
  extraArgs: [--pool-min=4, --overcommit=5]
  extraEnv: [{name: https_proxy, value: "http://proxy:3128"}]
  podAnnotations: {example.com/team: a}
  priorityClassName: system-node-critical
