# Generated from api/openapi.json by `make generate-python`. DO NOT EDIT.
"""Results are dataclasses, and inputs are dicts. An annotation's string is the field's name in the REST API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal

from typing_extensions import Required, TypedDict

Signal = Literal[
    "SIGHUP", "SIGINT", "SIGQUIT", "SIGKILL", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGWINCH", "SIGSTOP", "SIGCONT"
]

Status = Literal[
    "creating", "running", "pausing", "paused", "resuming", "forking", "error", "destroying", "destroyed", "failed"
]

Bucket = Literal["hour", "day"]


@dataclass(frozen=True, kw_only=True)
class SandboxInfo:
    auto_pause_after_seconds: int | None = None
    """Pause it when it has been idle this long: 60 to 86400."""
    bandwidth_quota_bytes: int
    """-1 is unmetered."""
    cost_microcredits: int | None = None
    """What it has been charged so far."""
    created_at: datetime
    created_by: str
    destroy_after_idle_seconds: int | None = None
    """Destroy it when it has been idle this long: 5 to 86400."""
    destroyed_at: datetime | None = None
    disk_mib: int
    durable: bool = False
    """It is paused, and that state is safe in the server's bucket."""
    durable_at: datetime | None = None
    """When its last state that reached the bucket was saved. If its host is lost, it can go back to that."""
    egress: list[str]
    envs: list[str] = field(default_factory=list)
    """Names only."""
    expires_at: datetime | None = None
    forked_from: str | None = None
    host_id: str | None = None
    """In a cluster, the host that it runs on, or last ran on."""
    id: str
    ingress_enabled: bool
    ingress_token_required: bool = False
    ingress_url_template: str | None = None
    """Put a port in place of <port>."""
    ip: str
    """Its address on private networks, while it runs. A resume changes it."""
    labels: dict[str, str] = field(default_factory=dict)
    last_resumed_at: datetime | None = None
    mem_mib: int
    name: str
    network_ids: list[str] = field(default_factory=list)
    node_selector: dict[str, str] = field(default_factory=dict)
    paused_at: datetime | None = None
    """When it was last paused."""
    region: str | None = None
    rootfs: str
    running_at: datetime | None = None
    running_seconds: int = 0
    """In all, so far, rounded up."""
    shape: str
    sigterm_before_expiry: bool = False
    """Send SIGTERM to its processes a minute before that."""
    snapshot_id: str | None = None
    """The snapshot that it was created from, or last rolled back to."""
    spawn_seconds: Annotated[float, "spawn_ms"]
    """Time from the request to a guest that can run commands."""
    ssh_pubkeys: list[str] = field(default_factory=list)
    status: Literal[
        "creating", "running", "pausing", "paused", "resuming", "forking", "error", "destroying", "destroyed", "failed"
    ]
    status_reason: str | None = None
    """Why it failed or cannot resume, or was paused or destroyed unasked."""
    timeout_minutes: int | None = None
    """Destroy it after this long, paused or not: 2 to 1440."""
    vcpu: int


@dataclass(frozen=True, kw_only=True)
class Foreground:
    args: list[str] = field(default_factory=list)
    cmd: str
    pid: int


@dataclass(frozen=True, kw_only=True)
class ProcessOutput:
    bytes: int
    newest_seq: int
    oldest_seq: int


@dataclass(frozen=True, kw_only=True)
class ProcessInfo:
    args: list[str] = field(default_factory=list)
    args_cut: bool = False
    """args has only their first 8 KiB."""
    cmd: str
    created_at: datetime
    cwd: str
    exit_code: int | None
    """null while it runs, and if a signal ended it."""
    finished_at: datetime | None
    foreground: Foreground | None = None
    """What has the terminal now."""
    kind: Literal["process", "pty"]
    leader_exited: bool
    oom_killed: bool = False
    output: ProcessOutput
    pid: int
    process_id: str
    signal: str | None = None
    state: Literal["running", "terminating", "exited"]
    tree_exited: bool
    """All that it started has ended too."""


@dataclass(frozen=True, kw_only=True)
class FileInfo:
    gid: int
    link_target: str | None = None
    mode: Annotated[int, "mode"]
    """Permission bits."""
    modified_at: datetime
    name: str
    size: int
    type: Literal["file", "dir", "symlink", "other"]
    uid: int


@dataclass(frozen=True, kw_only=True)
class CodeError:
    message: str
    name: str
    """Its class, such as KeyError. KeyboardInterrupt follows an interrupt or a timeout."""
    traceback: str


@dataclass(frozen=True, kw_only=True)
class Figure:
    png: Annotated[bytes, "png_base64"]


@dataclass(frozen=True, kw_only=True)
class CodeResult:
    error: CodeError | None
    exec_seconds: Annotated[float, "exec_ms"]
    execution_count: int
    """Counts this interpreter's calls, from 1."""
    figures: list[Figure]
    state_lost: bool
    """The interpreter died during this call or since the last, and its variables with it."""
    stderr: str
    stdout: str
    timed_out: bool
    truncated: bool
    """Some output, text or figures passed a limit, and were left out."""
    value: str | None
    """The repr of the last statement, if that is an expression and is not None."""


@dataclass(frozen=True, kw_only=True)
class TestResult:
    detail: str | None = None
    exception: str | None = None
    name: str | None = None
    outcome: Literal["passed", "failed", "timed_out", "out_of_memory", "skipped"]
    time_seconds: Annotated[float, "time_ms"] | None = None
    """If it had a process of its own."""


@dataclass(frozen=True, kw_only=True)
class TestResults:
    passed: int
    results: list[TestResult]


@dataclass(frozen=True, kw_only=True)
class Verdict:
    attempts: int
    """Above 1 if system errors were retried."""
    detail: str | None = None
    """The exception's text, or what else went wrong."""
    exception: str | None = None
    """The exception's type, if one was raised."""
    id: str | None = None
    index: int
    """The program's position in the batch."""
    memory_bytes: int
    """The most that it held at once, beyond what was loaded before the snapshot."""
    outcome: Literal["passed", "failed", "timed_out", "out_of_memory", "system_error"]
    output: str | None = None
    """The end of its stdout and stderr."""
    tests: TestResults | None = None
    """For cases and suites."""
    time_seconds: Annotated[float, "time_ms"]
    """As the time limit counts it, over all its runs, without compiling."""


@dataclass(frozen=True, kw_only=True)
class JudgeStart:
    image_digest: str
    """Of the root filesystem, after any setup."""
    interpreter: str | None = None
    """What the language's tool gives as its version."""
    isolation: str
    jobs: int
    mem_mib: int
    rootfs: str
    shape: str
    slowdown: float
    """How many times slower Python runs in a guest than on the host."""
    time_limit_seconds: Annotated[float, "time_limit_ms"]
    version: str
    """The server's."""
    vmm: str


@dataclass(frozen=True, kw_only=True)
class DebugSandbox:
    dir: str
    """Where its files are."""
    rerun: str
    """The command that runs its tests."""
    sandbox: SandboxInfo


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    created_at: datetime
    disk_mib: int
    durable: bool = False
    """It is safe in the server's bucket."""
    id: str
    mem_mib: int
    name: str | None = None
    ready_at: datetime | None = None
    rootfs: str
    sandbox_id: str
    shape: str
    size_bytes: int
    """What its files take, counting what they share with others."""
    status: Literal["creating", "ready", "deleting"]
    type: Literal["full", "disk"]
    vcpu: int


@dataclass(frozen=True, kw_only=True)
class Start:
    command: list[str] | None
    """The program and its arguments."""
    ready_command: list[str] = field(default_factory=list)
    """Tried until it exits with 0."""
    ready_port: int | None = None
    """Tried until it accepts a connection."""
    timeout_seconds: int | None = None
    """For becoming ready; 300 if absent."""


@dataclass(frozen=True, kw_only=True)
class Template:
    attempts: int
    """Above 1 if a restart of the server interrupted the build."""
    base: str
    """The image that its last stage begins with."""
    built_at: datetime | None = None
    command: list[str] = field(default_factory=list)
    """Its ENTRYPOINT and CMD. A sandbox does not run that by itself."""
    created_at: datetime
    dockerfile: str | None = None
    """Only with include=dockerfile."""
    durable: bool = False
    """It is safe in the server's bucket."""
    error: str | None = None
    """Why the build failed, with the end of the failing step's output."""
    evictable: bool = False
    ext4_size_bytes: int
    """Of its root image. The name is CreateOS's; the filesystem is erofs."""
    failed_line: int | None = None
    """The Dockerfile's line, if a step failed."""
    id: str
    name: str
    shape: str
    start: Start | None = None
    status: Literal["pending", "building", "ready", "failed"]


@dataclass(frozen=True, kw_only=True)
class Image:
    digest: str
    """Of its configuration, which is Docker's image id."""
    durable: bool = False
    """It is safe in the server's bucket."""
    name: str
    """For rootfs."""
    pulled_at: datetime
    size_bytes: int


@dataclass(frozen=True, kw_only=True)
class NetworkMember:
    ip: str | None = None
    name: str
    sandbox_id: str
    status: Literal[
        "creating", "running", "pausing", "paused", "resuming", "forking", "error", "destroying", "destroyed", "failed"
    ]


@dataclass(frozen=True, kw_only=True)
class Network:
    created_at: datetime
    id: str
    member_count: int
    members: list[NetworkMember] = field(default_factory=list)
    """Not in a list of networks."""
    name: str


@dataclass(frozen=True, kw_only=True)
class Logs:
    console: str
    """The end of the guest's console: the kernel's errors, and what hooks print."""
    id: str
    status: Literal[
        "creating", "running", "pausing", "paused", "resuming", "forking", "error", "destroying", "destroyed", "failed"
    ]
    status_reason: str | None = None
    """The cause of its death, among others."""
    vmm: str
    """The monitor's errors."""


@dataclass(frozen=True, kw_only=True)
class Contact:
    allowed: bool
    count: int
    """Connections, lookups or other packets."""
    first_at: datetime
    host: str
    """A name if the sandbox looked one up, and otherwise an address."""
    last_at: datetime
    port: int | None = None
    protocol: Literal["tcp", "udp", "icmp", "dns", "other"]
    """dns is a lookup of the name."""
    reason: Literal["no_rule", "not_public", "quota"] | None = None
    """not_public is the host itself, another sandbox, or a range that no rule can open."""


@dataclass(frozen=True, kw_only=True)
class EgressLog:
    entries: list[Contact]
    """In order of first attempt."""
    id: str
    incomplete: bool
    """There were more destinations than the log holds."""
    rules: list[str]
    """The rules that would allow just the TCP and UDP that was allowed."""


@dataclass(frozen=True, kw_only=True)
class Bandwidth:
    capped: bool
    id: str
    ingress_bytes: int
    """Received."""
    quota_bytes: int
    """-1 is unmetered."""
    remaining_bytes: int
    """-1 is unmetered."""
    used_bytes: int
    """Sent, which is what the quota limits."""


@dataclass(frozen=True, kw_only=True)
class URL:
    expires_at: datetime | None = None
    token: str | None = None
    url: str
    """With the token, if the sandbox requires one."""


@dataclass(frozen=True, kw_only=True)
class Presets:
    default: list[str]
    """The rules of a sandbox that is given none."""
    presets: dict[str, list[str]]
    version: str
    """It changes when they do."""


@dataclass(frozen=True, kw_only=True)
class Shape:
    cpu_quota_pct: int | None = None
    """Share of one core, for shapes smaller than a core."""
    default_disk_mib: int
    id: str
    mem_mib: int
    vcpu: int


@dataclass(frozen=True, kw_only=True)
class RootfsEntry:
    description: str
    name: str


@dataclass(frozen=True, kw_only=True)
class RootfsCatalog:
    default: str
    entries: list[RootfsEntry]
    rootfs: list[str]


@dataclass(frozen=True, kw_only=True)
class SystemInfo:
    emulated: bool
    """True if guests run without hardware virtualisation."""
    pooled: int
    """VMs that are warm and idle."""
    sandboxes: int
    """VMs that serve a sandbox."""
    version: str
    vmm: str
    """The virtual machine monitor in use."""
    warming: int
    """VMs on their way into the pool."""


@dataclass(frozen=True, kw_only=True)
class SandboxStats:
    other: int
    paused: int
    running: int
    total: int
    """Includes ended sandboxes."""


@dataclass(frozen=True, kw_only=True)
class Whoami:
    stats: SandboxStats
    user_id: str


@dataclass(frozen=True, kw_only=True)
class Readiness:
    ready: bool
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Usage:
    bytes: int
    dir: str
    """Relative to the data directory."""
    host_id: str | None = None
    """In a cluster, the host that has it."""
    id: str | None = None
    """Of the sandbox or snapshot. If several share the directory, of the oldest snapshot or sandbox."""
    kind: str
    name: str | None = None
    shared_with: int | None = None
    """How many other items need its memory, which is freed only with the last."""


@dataclass(frozen=True, kw_only=True)
class DiskUsage:
    free_bytes: int
    """In a cluster, the sum over its hosts."""
    items: list[Usage]
    """Largest first."""
    reflinks: bool
    """If true, items share blocks, which are counted in each."""
    total_bytes: int


@dataclass(frozen=True, kw_only=True)
class Problem:
    dir: str
    """Relative to the data directory."""
    host_id: str | None = None
    """In a cluster, the host that has it."""
    id: str | None = None
    """Of the sandbox or snapshot. If several share the directory, of the oldest snapshot or sandbox."""
    kind: str
    name: str | None = None
    problem: str


@dataclass(frozen=True, kw_only=True)
class Verification:
    checked: int
    problems: list[Problem]


@dataclass(frozen=True, kw_only=True)
class Account:
    balance_microcredits: int | None = None
    """Present while billing is on. Running sandboxes are counted to this second."""
    created_at: datetime
    id: str
    in_use: dict[str, float]
    """What counts against each quota now, but for requests."""
    own_quotas: dict[str, int]
    """Those set for it in place of the defaults. -1 is unlimited."""
    quotas: dict[str, int]
    """Those in force, by name: sandboxes, commands, vcpus, memory_mib, storage_mib, requests_per_minute."""
    role: Literal["user", "operator"]
    suspended: bool
    """Its keys are refused, and its sandboxes paused."""


@dataclass(frozen=True, kw_only=True)
class NewKey:
    created_at: datetime
    hint: str
    """Its first and last few characters."""
    id: str
    last_used_at: datetime | None = None
    """To the minute."""
    name: str
    revoked_at: datetime | None = None
    secret: str = field(repr=False)
    """What to send as X-Api-Key. It is not stored, and cannot be shown again."""


@dataclass(frozen=True, kw_only=True)
class NewAccount:
    balance_microcredits: int | None = None
    """Present while billing is on. Running sandboxes are counted to this second."""
    created_at: datetime
    id: str
    in_use: dict[str, float]
    """What counts against each quota now, but for requests."""
    key: NewKey
    own_quotas: dict[str, int]
    """Those set for it in place of the defaults. -1 is unlimited."""
    quotas: dict[str, int]
    """Those in force, by name: sandboxes, commands, vcpus, memory_mib, storage_mib, requests_per_minute."""
    role: Literal["user", "operator"]
    suspended: bool
    """Its keys are refused, and its sandboxes paused."""


@dataclass(frozen=True, kw_only=True)
class Key:
    created_at: datetime
    hint: str
    """Its first and last few characters."""
    id: str
    last_used_at: datetime | None = None
    """To the minute."""
    name: str
    revoked_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class AccessToken:
    created_at: datetime | None = None
    enabled: bool
    rotated_at: datetime | None = None
    token_hint: str | None = None


@dataclass(frozen=True, kw_only=True)
class NewAccessToken:
    created_at: datetime
    enabled: bool
    rotated_at: datetime | None = None
    token: str = field(repr=False)
    """What to send as X-Api-Key. It is not stored, and cannot be shown again."""


@dataclass(frozen=True, kw_only=True)
class AuditEvent:
    account: str
    """The one that it was about."""
    action: str
    """The operation's id."""
    actor: str
    """The one that made it."""
    address: str | None = None
    at: datetime
    detail: str | None = None
    """What an operator asked for, as JSON."""
    key: str | None = None
    """The id of its key; absent on the local socket."""
    request_id: str | None = None
    status: int
    """The answer's HTTP status."""
    target: str | None = None
    """What it named, or what it made."""


@dataclass(frozen=True, kw_only=True)
class Event:
    at: datetime
    """When it began."""
    attempts: int | None = None
    """At a denied connection."""
    bytes: int | None = None
    duration_seconds: Annotated[float, "duration_ms"] | None = None
    """Absent until it has ended. For paused, how long the guest ran on before it stood still."""
    error: str | None = None
    """Why it did not start or finish: an errno, an error's reason, or interrupted."""
    exit_code: int | None = None
    kind: Literal["status", "command", "process", "shell", "code", "ssh", "upload", "download", "sync", "denied"]
    oom_killed: bool = False
    reason: str | None = None
    """For that status, or for denying a connection."""
    signal: str | None = None
    status: (
        Literal[
            "creating",
            "running",
            "pausing",
            "paused",
            "resuming",
            "forking",
            "error",
            "destroying",
            "destroyed",
            "failed",
        ]
        | None
    ) = None
    """The one that the sandbox took."""
    subject: str | None = None
    """The command, code, path or destination: its first 1 KiB, with env values masked."""
    timed_out: bool = False


@dataclass(frozen=True, kw_only=True)
class Relative:
    created_at: datetime
    forked_from: str | None = None
    id: str
    name: str
    status: Literal[
        "creating", "running", "pausing", "paused", "resuming", "forking", "error", "destroying", "destroyed", "failed"
    ]


@dataclass(frozen=True, kw_only=True)
class ForkTree:
    sandboxes: list[Relative]
    """Oldest first, so the root comes first."""
    truncated: bool
    """Some are left out."""


@dataclass(frozen=True, kw_only=True)
class Prices:
    billing: bool
    """If false, nothing is charged."""
    minimum_seconds: int
    """The least that a sandbox is charged for."""
    shape_hour_microcredits: dict[str, int]
    """What an hour of running costs, for every shape."""


@dataclass(frozen=True, kw_only=True)
class UsageBucket:
    cost_microcredits: int
    memory_gib_seconds: float
    running_seconds: int
    sandboxes: int
    """Created or forked. The judge's are not counted, though their time is."""
    ts: datetime
    vcpu_seconds: float


@dataclass(frozen=True, kw_only=True)
class Consumed:
    cost_microcredits: int
    memory_gib_seconds: float
    running_seconds: int
    sandboxes: int
    """Created or forked. The judge's are not counted, though their time is."""
    vcpu_seconds: float


@dataclass(frozen=True, kw_only=True)
class UsageReport:
    balance_microcredits: int | None = None
    """Present while billing is on."""
    bucket: Literal["hour", "day"]
    buckets: list[UsageBucket]
    """Oldest first, empty ones too."""
    by_shape: dict[str, Consumed]
    from_: Annotated[datetime, "from"]
    """Rounded down to a whole bucket."""
    to: datetime
    """Rounded up to one."""
    total: Consumed


@dataclass(frozen=True, kw_only=True)
class Entry:
    amount_microcredits: int
    """Added to the balance, so a charge is negative."""
    at: datetime
    """For usage, when that stretch of running began."""
    hourly_microcredits: int | None = None
    id: int
    kind: Literal["usage", "minimum", "grant", "top_up"]
    note: str | None = None
    sandbox_id: str | None = None
    sandbox_name: str | None = None
    seconds: int | None = None
    shape: str | None = None


@dataclass(frozen=True, kw_only=True)
class Settings:
    billing: bool
    """Running is charged for, and needs credit. It is metered either way."""
    cpu_rule_action: Literal["pause", "destroy"]
    cpu_rule_percent: int
    """A sandbox is stopped if it averages more than this share of its vCPUs. 0 is off."""
    cpu_rule_seconds: int
    """The time over which that is taken."""
    default_quotas: dict[str, int]
    """For each account that is not an operator's."""
    gib_hour_microcredits: int
    """For the shape's memory."""
    keep_audit_days: int
    """0 is for ever."""
    keep_sandboxes_days: int
    """For an ended sandbox's record and timeline. 0 is for ever."""
    keep_timeline_days: int
    """For commands, transfers and denied connections. 0 is for ever."""
    minimum_seconds: int
    """A sandbox that ran for less is charged the rest when it is destroyed."""
    shape_hour_microcredits: dict[str, int]
    """For these shapes, in place of both."""
    starting_microcredits: int
    """Granted once to each account."""
    vcpu_hour_microcredits: int
    """A shape with a share of a core pays that share."""


@dataclass(frozen=True, kw_only=True)
class Compute:
    memory_gib_seconds: float
    vcpu_seconds: float


@dataclass(frozen=True, kw_only=True)
class MetricsWindow:
    bandwidth_bytes: int
    """Sent. It is counted when a sandbox is paused or ends."""
    by_shape: dict[str, Consumed]
    compute: Compute
    destroyed: int
    """Those that failed too."""
    from_: Annotated[datetime, "from"]
    """Rounded down to a whole hour, or day for a long period."""
    lifetime_seconds: int
    """Running time."""
    spawned: int
    to: datetime
    """Rounded up to one."""


@dataclass(frozen=True, kw_only=True)
class Metrics:
    current: dict[str, int]
    """By status."""
    window: MetricsWindow


@dataclass(frozen=True, kw_only=True)
class MetricsBucket:
    destroyed: int
    running: int
    """On average, rounded up."""
    spawned: int
    ts: datetime


@dataclass(frozen=True, kw_only=True)
class MetricsSeries:
    bucket: Literal["hour", "day"]
    buckets: list[MetricsBucket]
    """Oldest first, empty ones too."""
    from_: Annotated[datetime, "from"]
    to: datetime


@dataclass(frozen=True, kw_only=True)
class SandboxMetrics:
    as_of: datetime
    cpu_cores_allocated: float
    cpu_cores_used: float
    """The average since the reading before."""
    cpu_pct: float
    """Of the cores that it is allocated."""
    memory_bytes: int
    """What the guest cannot give to a new program."""
    memory_limit_bytes: int
    memory_pct: float
    sandbox_id: str


@dataclass(frozen=True, kw_only=True)
class LoadPoint:
    cpu_cores_used: float
    """The average since the reading before."""
    cpu_pct: float
    """Of the cores that it is allocated."""
    memory_bytes: int
    """What the guest cannot give to a new program."""
    memory_pct: float
    ts: datetime


@dataclass(frozen=True, kw_only=True)
class LoadSeries:
    points: list[LoadPoint]
    """Oldest first. There are none for the time that it did not run."""
    sandbox_id: str
    step_seconds: int
    window_seconds: int


@dataclass(frozen=True, kw_only=True)
class DiskConfig:
    bucket: str
    endpoint: str
    """Such as https://s3.eu-west-1.amazonaws.com."""
    region: str | None = None
    """By default us-east-1."""
    use_path_style: bool = False
    """Put the bucket in the path, and not in the host's name."""


@dataclass(frozen=True, kw_only=True)
class Disk:
    config: DiskConfig
    created_at: str
    id: str
    kind: Literal["s3"]
    name: str


@dataclass(frozen=True, kw_only=True)
class AttachedDisk:
    config: DiskConfig
    disk_id: str
    kind: Literal["s3"]
    mount_error: str | None = None
    mount_path: str
    mount_status: Literal["pending", "mounted", "error"]
    name: str
    sub_path: str | None = None


@dataclass(frozen=True, kw_only=True)
class DiskAttached:
    id: str
    """The sandbox's."""
    mount_error: str | None = None
    mount_status: Literal["pending", "mounted", "error"]
    ok: bool


class DiskMount(TypedDict, total=False):
    disk_id: Required[str]
    """The disk's id or name."""
    mount_path: Required[str]
    sub_path: str | None
    """A prefix in the bucket, to mount in place of all of it."""


class RegistryAuth(TypedDict, total=False):
    identity_token: str | None
    password: str | None
    registry: Required[str]
    """Its host, such as ghcr.io or docker.io."""
    registry_token: str | None
    username: str | None


class CreateOptions(TypedDict, total=False):
    auto_pause_after_seconds: int | None
    """Pause it when it has been idle this long: 60 to 86400."""
    cold_boot: bool | None
    """Boot from the snapshot's disk, and leave out its memory."""
    destroy_after_idle_seconds: int | None
    """Destroy it when it has been idle this long: 5 to 86400."""
    disk_mib: int | None
    """A multiple of 10240 up to 61440; the shape's default if absent."""
    disks: Sequence[DiskMount] | None
    """Buckets to mount."""
    egress: Sequence[str] | None
    """What it may reach. With none it has the server's default, which allows all unless its operator has set
    another."""
    envs: Mapping[str, str] | None
    """Set for every command. Values are never returned."""
    host_id: str | None
    """For operators: the host to start it on. It may later move."""
    ingress_enabled: bool | None
    """Give its ports URLs."""
    ingress_token_required: bool | None
    """Those URLs need a token."""
    labels: Mapping[str, str] | None
    name: str | None
    """A lower-case DNS label, unique among the owner's live sandboxes. It becomes the hostname."""
    networks: Sequence[str] | None
    """Private networks to join."""
    node_selector: Mapping[str, str] | None
    """For operators: labels that every host it runs on must have."""
    region: str | None
    """Recorded and returned; it has no effect."""
    registry_auth: Sequence[RegistryAuth] | None
    """For a rootfs that must be pulled. It is not stored."""
    rootfs: str | None
    """A name from /v1/rootfs, a template's name or id, or an OCI reference with a tag or a slash; base if
    absent."""
    shape: str | None
    """An id from /v1/shapes. Required, unless snapshot_id is given."""
    sigterm_before_expiry: bool | None
    """Send SIGTERM to its processes a minute before that."""
    snapshot_id: str | None
    """In place of rootfs: the id or name of a snapshot to start from."""
    ssh_pubkeys: Sequence[str] | None
    """With any, SSH needs one of them as well as the API key."""
    timeout_minutes: int | None
    """Destroy it after this long, paused or not: 2 to 1440."""
    timeout_seconds: int | None
    """In place of timeout_minutes: destroy it after 1 to 2592000 seconds. It sets only expires_at, which a fork
    inherits as it is."""


class EditOptions(TypedDict, total=False):
    auto_pause_after_seconds: int | None
    destroy_after_idle_seconds: int | None
    """0 is never."""
    disable_auto_pause: bool | None
    """It wins over auto_pause_after_seconds."""
    disable_timeout: bool | None
    """It wins over both."""
    ingress_enabled: bool | None
    """Turning it off ends the requests in progress, and every token."""
    ingress_token_required: bool | None
    labels: Mapping[str, str] | None
    """Merged into those that it has."""
    remove_labels: Sequence[str] | None
    sigterm_before_expiry: bool | None
    timeout_minutes: int | None
    """Expire this long from now."""
    timeout_seconds: int | None
    """The same, in place of that: 1 to 2592000."""


class ForkOptions(TypedDict, total=False):
    add_envs: Mapping[str, str] | None
    """Merged into those."""
    auto_pause_after_seconds: int | None
    """0 is never."""
    destroy_after_idle_seconds: int | None
    """0 is never."""
    egress: Sequence[str] | None
    """In place of the source's."""
    envs: Mapping[str, str] | None
    """In place of all of the source's, for new commands. Running processes keep what they have."""
    host_id: str | None
    """For operators: the host to start it on. It may later move."""
    ingress_enabled: bool | None
    ingress_token_required: bool | None
    labels: Mapping[str, str] | None
    """Merged into the source's."""
    name: str | None
    """For a single child."""
    node_selector: Mapping[str, str] | None
    """For operators: labels that every host it runs on must have."""
    sigterm_before_expiry: bool | None
    ssh_pubkeys: Sequence[str] | None
    """In place of the source's."""
    start_paused: bool | None
    timeout_minutes: int | None
    """Counted from the fork, also when inherited; 0 is never."""
    timeout_seconds: int | None
    """In place of that, as for a create."""


class Workspace(TypedDict, total=False):
    dir: str | None
    """/workspace if absent."""
    files: Mapping[str, str] | None
    """Text by relative path."""
    setup: str | None
    """A shell command, run there once as root with a network."""


class JudgeOptions(TypedDict, total=False):
    deduplicate: bool | None
    """Run identical programs once."""
    disable_os_calls: bool | None
    """Remove exit, subprocess.Popen, os.system and the like, as the HumanEval harness does."""
    fail_fast: bool | None
    """Skip a program's other cases once one has not passed."""
    isolation: Literal["vm", "process"] | None
    """vm, the default, gives each program a fresh VM; process, a fresh process and scratch filesystem."""
    jobs: int | None
    """Programs to run at once; the server's maximum if absent or above it."""
    language: str | None
    """python if absent; see docs/judge.md for the others. Commands need none."""
    preload: Sequence[str] | None
    """Python modules to import before the snapshot."""
    rootfs: str | None
    """If absent, a built-in image that has the language."""
    seed: int | None
    """With it, a Python program draws the same random numbers each time."""
    setup: str | None
    """A shell command, run once as root with a network. What it installs is kept for later batches."""
    setup_egress: Sequence[str] | None
    """What it may reach, as for a sandbox."""
    shape: str | None
    """s-1vcpu-1gb if absent."""
    time_limit_seconds: Annotated[float, "time_limit_ms"] | None
    """CPU time divided by the slowdown, plus time asleep. 3 if absent."""
    workspace: Workspace | None
    """Where commands run."""


class Case(TypedDict, total=False):
    name: str | None
    stdin: str | None
    stdout: str | None
    """Compared line by line, without spaces at the ends of lines or blank lines at the end."""
    test: str | None
    """Source that must run to its end."""
    tolerance: float | None
    """If set, words are compared, and numbers may differ by this much, absolutely or relatively."""


class Command(TypedDict, total=False):
    expect: str | None
    """Text that the end of its output must have, as evidence that the tests ran."""
    files: Mapping[str, str] | None
    """Text to write first, by path in the workspace."""
    run: Required[str]
    """A shell command that must exit with 0."""


class Suite(TypedDict, total=False):
    inputs: Required[str]
    """JSON text: an array with an array of arguments for each call."""
    name: str | None


class Reference(TypedDict, total=False):
    checker: str | None
    """Python that may define arguments(input), expected(output) and same(output, expected, arguments)."""
    code: Required[str]
    function: Required[str]
    """The name that both define."""
    suites: Required[Sequence[Suite]]
    """Each gets a process and a result. The time limit is for each call."""


class Program(TypedDict, total=False):
    cases: Sequence[Case] | None
    """Tests that each get a result."""
    code: str | None
    command: Command | None
    id: str | None
    """Returned in the verdict."""
    reference: Reference | None
    tests: str | None
    """Source that follows the code, and must run to its end."""
    time_limit_seconds: Annotated[float, "time_limit_ms"] | None
    """In place of the batch's."""


class StartOptions(TypedDict, total=False):
    command: Required[Sequence[str]]
    """The program and its arguments."""
    ready_command: Sequence[str] | None
    """Tried until it exits with 0."""
    ready_port: int | None
    """Tried until it accepts a connection."""
    timeout_seconds: int | None
    """For becoming ready; 300 if absent."""


class TemplateOptions(TypedDict, total=False):
    base: str | None
    """The image to begin with, where there is no Dockerfile or that has no FROM."""
    build_args: Mapping[str, str] | None
    """Values for ARG."""
    egress: Sequence[str] | None
    """What the build's steps may reach, as for a sandbox. Sandboxes do not inherit it."""
    evictable: bool | None
    """The image cache may delete the template, as it does a pulled image."""
    no_cache: bool | None
    """Run every step, even those whose layer is cached."""
    pull: bool | None
    """Ask the registry about each tag, even one that has been pulled."""
    registry_auth: Sequence[RegistryAuth] | None
    replace: bool | None
    """If the name is taken, take it over once this build has succeeded."""
    shape: str | None
    """The shape whose snapshot the build takes. Any other gets its own on first use."""
    start: StartOptions | None
    target: str | None
    """The stage to build; the last if absent."""
    timeout_seconds: int | None
    """For the whole build; an hour if absent."""


class AccountOptions(TypedDict, total=False):
    quotas: Mapping[str, int] | None
    """In place of the defaults. -1 is unlimited."""
    role: Literal["user", "operator"] | None
    """user if absent."""


class AccountEdit(TypedDict, total=False):
    quotas: Mapping[str, int] | None
    """Each is set. -1 is unlimited."""
    reset_quotas: Sequence[str] | None
    """Each goes back to the default."""
    role: Literal["user", "operator"] | None
    suspended: bool | None


class SettingsEdit(TypedDict, total=False):
    billing: bool | None
    cpu_rule_action: Literal["pause", "destroy"] | None
    cpu_rule_percent: int | None
    cpu_rule_seconds: int | None
    default_quotas: Mapping[str, int] | None
    """Each is set; -1 removes one."""
    gib_hour_microcredits: int | None
    keep_audit_days: int | None
    keep_sandboxes_days: int | None
    keep_timeline_days: int | None
    minimum_seconds: int | None
    shape_hour_microcredits: Mapping[str, int] | None
    """Each is set; -1 removes a shape's own price."""
    starting_microcredits: int | None
    vcpu_hour_microcredits: int | None
