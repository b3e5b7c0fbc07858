package api

import "time"

// Limits of the API. A test holds docs/limits.md to these values.
const (
	MaxJSONValues      = 200_000
	MaxCreateBodyBytes = 1 << 20
	MaxNameBytes       = 22
	MaxEnvKeys         = 256
	MaxEnvValueBytes   = 64 << 10
	MaxEnvBytes        = 256 << 10
	MaxLabels          = 100
	MaxLabelKeyBytes   = 128
	MaxLabelValueBytes = 1024
	MaxLabelBytes      = 64 << 10
	DiskStepMiB        = 10240
	MaxDiskMiB         = 61440
	DefaultPageSize    = 50
	MaxPageSize        = 500

	MaxIdempotencyKeyBytes = 255

	MaxForkCount          = 256
	MaxSnapshotNameBytes  = 63
	MinTimeoutMinutes     = 2
	MaxTimeoutMinutes     = 1440
	MaxTimeoutSeconds     = 30 * 86400
	SigtermNotice         = time.Minute
	MinAutoPauseSeconds   = 60
	MinDestroyIdleSeconds = 5
	MaxIdleSeconds        = 86400
	MaxPrePauseTime       = 5 * time.Second
	MaxPostResumeWait     = 10 * time.Second
	MaxSelfReasonBytes    = 128
	LogRetention          = 168 * time.Hour
	MaxLogBytes           = 64 << 10

	MaxEgressRules          = 4096
	MaxEgressRuleBytes      = 300
	MaxPresetsBytes         = 4 << 20
	MaxEgressLogEntries     = 2000
	MaxResolvedAddresses    = 2048
	MaxLookupsPerSecond     = 500
	MaxProxiedConnections   = 1024
	MaxTrackedConnections   = 8192
	MaxRechargeBytes        = int64(100) << 30
	MaxIngressRequests      = 128
	DefaultIngressTokenLife = time.Hour
	MaxIngressTokenLife     = 720 * time.Hour
	MaxNetworkNameBytes     = 63
	MaxNetworks             = 1000
	MaxNetworksPerSandbox   = 16

	MaxDisks           = 1000
	MaxDisksPerSandbox = 20
	MaxDiskNameBytes   = 63
	MaxDiskKeyBytes    = 256
	MaxMountPathBytes  = 512
	MaxDiskProbeTime   = 10 * time.Second
	MaxMountTime       = 30 * time.Second
	MaxDetachTime      = 50 * time.Second

	MaxExecBodyBytes     = 16 << 20
	MaxArgBytes          = 128<<10 - 1 // Linux's own limit on one argument
	MaxArgsBytes         = 1536 << 10  // with the environment, Linux takes 2 MiB
	MaxOutputBytes       = 1 << 20
	DefaultExecTimeout   = time.Hour
	MaxExecTimeout       = 24 * time.Hour
	MaxCallsPerSandbox   = 256
	MaxPathBytes         = 4095
	MaxUserBytes         = 256
	MaxUploadBytes       = int64(MaxDiskMiB) << 20
	DefaultListedEntries = 1000
	MaxListedBytes       = 2 << 20
	MaxListedEntries     = 10000

	MaxProcesses             = 128
	MaxShownArgsBytes        = 8 << 10
	MaxReplayBytes           = 1 << 20
	MaxReplayPieces          = 32768
	MaxSandboxReplayBytes    = 32 << 20
	MaxFollowerStall         = 2 * time.Second
	MaxProcessInputBytes     = 8 << 20
	MaxProcessWait           = 30 * time.Second
	DefaultStopGrace         = time.Second
	MaxStopGrace             = time.Minute
	MaxConnectionsPerSandbox = 256
	MaxSSHKeys               = 16
	MaxSSHKeyBytes           = 16 << 10

	MaxCodeBytes     = 8 << 20
	MaxCodeTextBytes = 256 << 10
	MaxFigures       = 50
	MaxFiguresBytes  = 16 << 20
	InterruptGrace   = 10 * time.Second

	MaxSyncEntries      = 1_000_000
	MaxSyncListingBytes = 256 << 20
	MaxIgnoreFileBytes  = 1 << 20
	MaxIgnoreBytes      = 4 << 20
	MaxSyncsPerSandbox  = 16
	MaxTriedPatches     = 256
	MaxPatchBytes       = 64 << 20

	MaxTemplateNameBytes = 63
	MaxTemplates         = 1000
	MaxQueuedBuilds      = 100
	MaxTemplateBodyBytes = 4 << 20
	MaxDockerfileBytes   = 512 << 10
	MaxImagesPerBuild    = 32
	DefaultBuildTimeout  = time.Hour
	MaxBuildTimeout      = 24 * time.Hour
	MaxBuildAttempts     = 3
	MaxBuildLogBytes     = 16 << 20
	MaxBuildLogLineBytes = 16 << 10
	MaxStartBytes        = 64 << 10
	DefaultReadyTimeout  = 5 * time.Minute
	MaxReadyTimeout      = 30 * time.Minute
	MaxStartOutputBytes  = 64 << 20
	BlobLifetime         = time.Hour
	MaxImageNameBytes    = 512
	MaxRegistryAuths     = 32
	MaxImageLayers       = 256
	MaxImageConfigBytes  = 4 << 20
	MaxManifestBytes     = 256 << 10
	MaxArchiveEntries    = 10000
	MaxPullsInProgress   = 32
	MaxPullTime          = 2 * time.Hour

	MaxJudgeBodyBytes     = 64 << 20
	MaxJudgeBatch         = 1000
	MaxProgramBytes       = 4 << 20
	MaxProgramIDBytes     = 256
	DefaultJudgeTimeLimit = 3 * time.Second
	MaxJudgeTimeLimit     = 10 * time.Minute
	MaxJudgeQueue         = 10000
	MaxJudgeQueueBytes    = 512 << 20
	MaxVerdictDetailBytes = 4096
	MaxVerdictOutputBytes = 4096
	MaxTestDetailBytes    = 1024
	MaxProgramDataBytes   = 48 << 20
	MaxCases              = 5000
	MaxProgramFiles       = 5000
	MaxSetupBytes         = 32 << 10
	MaxPreloads           = 100
	MaxCompileTime        = time.Minute
	MaxSuiteTime          = time.Minute
	MaxProgramsPerVM      = 2000

	MaxAccountIDBytes = 128
	MaxKeys           = 100
	MaxKeyNameBytes   = 128
	MaxSessions       = 100
	SessionLife       = 12 * time.Hour
	MaxQuota          = 1_000_000_000
	MaxRateCredits    = 1_000_000
	MaxBalanceCredits = 1_000_000_000
	MaxNoteBytes      = 1024
	MaxMinimumSeconds = 86400
	MaxKeepDays       = 36500
	MaxBuckets        = 4000
	MaxTimelineEvents = 10000
	MaxSubjectBytes   = 1024
	MinMaskedBytes    = 6
	MaxRelatives      = 500
	LoadStep          = 10 * time.Second
	LoadWindow        = time.Hour

	MaxHostIDBytes    = 63
	MaxHostLabels     = 64
	MaxHostLabelBytes = 253
)
