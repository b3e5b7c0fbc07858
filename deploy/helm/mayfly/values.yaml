# Required. Build it from deploy/Containerfile.
image:
  repository: ""
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# PostgreSQL. Give its URL, or a Secret that has the URL under existingSecretKey.
database:
  url: ""
  existingSecret: ""
  existingSecretKey: url

bucket:
  # Required: s3://NAME/PREFIX?endpoint=https://HOST&region=REGION. Every host must be able to reach it.
  url: ""
  # Give these two, or a Secret that has AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  accessKeyId: ""
  secretAccessKey: ""
  existingSecret: ""

keys:
  # A Secret with secret.key (32 bytes), admin.key and join.token (20 characters or more).
  # Without one, the chart makes the keys at its first install and keeps them. That takes a
  # look at the cluster, so set this if you deploy with `helm template` or Argo CD.
  existingSecret: ""

api:
  replicas: 2
  # The domain of sandboxes' URLs, with the scheme that your proxy serves, as https://example.net.
  ingressDomain: ""
  # The range of sandboxes' own addresses. It must not overlap the cluster's.
  sandboxRange: ""
  # How long a host may be silent before it is given up.
  hostTimeout: 1m
  # A port of each pod at which Prometheus can have /metrics with no key; 0 for none.
  metricsPort: 0
  # Both ports are plain HTTP: put a proxy that does TLS in front.
  service:
    type: ClusterIP
    port: 7780
    ingressPort: 7782
    annotations: {}
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  podAnnotations: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}

host:
  # Hosts are privileged and use a node's memory as their own, so they run only on nodes that are marked for it.
  nodeSelector:
    mayfly/host: "true"
  tolerations:
    - {key: mayfly/host, operator: Exists}
  affinity: {}
  # Where hosts join. By default it is the Service: a join is sealed with the token, so it needs no TLS.
  joinURL: ""
  # The TCP port at which replicas call a host. Hosts also use UDP 7791 among themselves.
  port: 7790
  # VMs end with their pod, so a host first has this long to move its sandboxes away.
  drainSeconds: 600
  # Directories of the node. XFS with reflinks makes clones cheap.
  dataDir: /var/lib/mayfly
  cacheDir: /var/cache/mayfly
  # Run `mayfly setup` first, which installs Firecracker where there is KVM. It needs the internet until the cache is full.
  setup: true
  vmm: auto
  labels: {}
  # Resolvers for sandboxes. By default it is the cluster's DNS, which also tells them its Services' addresses.
  dnsUpstreams: []
  openRanges: []
  # Such as --pool-min=4 or --overcommit=5.
  extraArgs: []
  extraEnv: []
  # VMs count towards the pod, so a limit here is a limit on all of them.
  resources:
    requests: {cpu: "1", memory: 2Gi}
  podAnnotations: {}
  priorityClassName: ""
