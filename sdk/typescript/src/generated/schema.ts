// Code generated from api/openapi.json by `make generate-typescript`. DO NOT EDIT.

export interface components {
    schemas: {
        AccessToken: {
            /** Format: date-time */
            created_at?: string;
            enabled: boolean;
            /** Format: date-time */
            rotated_at?: string;
            token_hint?: string;
        };
        Account: {
            /**
             * Format: int64
             * @description Present while billing is on. Running sandboxes are counted to this second
             */
            balance_microcredits?: number;
            /** Format: date-time */
            created_at: string;
            id: string;
            /** @description What counts against each quota now, but for requests */
            in_use: {
                [key: string]: number;
            };
            /** @description Those set for it in place of the defaults. -1 is unlimited */
            own_quotas: {
                [key: string]: number;
            };
            /** @description Those in force, by name: sandboxes, commands, vcpus, memory_mib, storage_mib, requests_per_minute */
            quotas: {
                [key: string]: number;
            };
            /** @enum {string} */
            role: "user" | "operator";
            /** @description Its keys are refused, and its sandboxes paused */
            suspended: boolean;
        };
        AccountEdit: {
            /** @description Each is set. -1 is unlimited */
            quotas?: {
                [key: string]: number;
            };
            /** @description Each goes back to the default */
            reset_quotas?: string[];
            /** @enum {string} */
            role?: "user" | "operator";
            suspended?: boolean;
        };
        AccountRequest: {
            /** @description Lower-case letters, digits and . _ @ + -, beginning with a letter or a digit */
            id: string;
            /** @description In place of the defaults. -1 is unlimited */
            quotas?: {
                [key: string]: number;
            };
            /**
             * @description user if absent
             * @enum {string}
             */
            role?: "user" | "operator";
        };
        AttachedDisk: {
            config: components["schemas"]["DiskConfig"];
            disk_id: string;
            /** @enum {string} */
            kind: "s3";
            mount_error?: string;
            mount_path: string;
            /** @enum {string} */
            mount_status: "pending" | "mounted" | "error";
            name: string;
            sub_path?: string;
        };
        AuditEvent: {
            /** @description The one that it was about */
            account: string;
            /** @description The operation's id */
            action: string;
            /** @description The one that made it */
            actor: string;
            address?: string;
            /** Format: date-time */
            at: string;
            /** @description What an operator asked for, as JSON */
            detail?: string;
            /** @description The id of its key; absent on the local socket */
            key?: string;
            request_id?: string;
            /**
             * Format: int64
             * @description The answer's HTTP status
             */
            status: number;
            /** @description What it named, or what it made */
            target?: string;
        };
        Bandwidth: {
            capped: boolean;
            id: string;
            /**
             * Format: int64
             * @description Received
             */
            ingress_bytes: number;
            /**
             * Format: int64
             * @description -1 is unmetered
             */
            quota_bytes: number;
            /**
             * Format: int64
             * @description -1 is unmetered
             */
            remaining_bytes: number;
            /**
             * Format: int64
             * @description Sent, which is what the quota limits
             */
            used_bytes: number;
        };
        Blob: {
            /** Format: int64 */
            bytes: number;
            id: string;
        };
        Case: {
            name?: string;
            stdin?: string;
            /** @description Compared line by line, without spaces at the ends of lines or blank lines at the end */
            stdout?: string;
            /** @description Source that must run to its end */
            test?: string;
            /**
             * Format: double
             * @description If set, words are compared, and numbers may differ by this much, absolutely or relatively
             */
            tolerance?: number;
        };
        CodeError: {
            message: string;
            /** @description Its class, such as KeyError. KeyboardInterrupt follows an interrupt or a timeout */
            name: string;
            traceback: string;
        };
        CodeRequest: {
            code: string;
            /**
             * @description python if absent
             * @enum {string}
             */
            language?: "python";
            /**
             * Format: int64
             * @description After this the code is interrupted; one hour if absent
             */
            timeout_ms?: number;
        };
        CodeResult: {
            error: components["schemas"]["CodeError"] | null;
            /** Format: double */
            exec_ms: number;
            /**
             * Format: int64
             * @description Counts this interpreter's calls, from 1
             */
            execution_count: number;
            figures: components["schemas"]["Figure"][];
            /** @description The interpreter died during this call or since the last, and its variables with it */
            state_lost: boolean;
            stderr: string;
            stdout: string;
            timed_out: boolean;
            /** @description Some output, text or figures passed a limit, and were left out */
            truncated: boolean;
            /** @description The repr of the last statement, if that is an expression and is not None */
            value: string | null;
        };
        Command: {
            /** @description Text that the end of its output must have, as evidence that the tests ran */
            expect?: string;
            /** @description Text to write first, by path in the workspace */
            files?: {
                [key: string]: string;
            };
            /** @description A shell command that must exit with 0 */
            run: string;
        };
        Compute: {
            /** Format: double */
            memory_gib_seconds: number;
            /** Format: double */
            vcpu_seconds: number;
        };
        Consumed: {
            /** Format: int64 */
            cost_microcredits: number;
            /** Format: double */
            memory_gib_seconds: number;
            /** Format: int64 */
            running_seconds: number;
            /**
             * Format: int64
             * @description Created or forked. The judge's are not counted, though their time is
             */
            sandboxes: number;
            /** Format: double */
            vcpu_seconds: number;
        };
        Contact: {
            allowed: boolean;
            /**
             * Format: int64
             * @description Connections, lookups or other packets
             */
            count: number;
            /** Format: date-time */
            first_at: string;
            /** @description A name if the sandbox looked one up, and otherwise an address */
            host: string;
            /** Format: date-time */
            last_at: string;
            /** Format: int64 */
            port?: number;
            /**
             * @description dns is a lookup of the name
             * @enum {string}
             */
            protocol: "tcp" | "udp" | "icmp" | "dns" | "other";
            /**
             * @description not_public is the host itself, another sandbox, or a range that no rule can open
             * @enum {string}
             */
            reason?: "no_rule" | "not_public" | "quota";
        };
        CreateBody: {
            /**
             * Format: int64
             * @description Pause it when it has been idle this long: 60 to 86400
             */
            auto_pause_after_seconds?: number;
            /** @description Boot from the snapshot's disk, and leave out its memory */
            cold_boot?: boolean;
            /**
             * Format: int64
             * @description Destroy it when it has been idle this long: 5 to 86400
             */
            destroy_after_idle_seconds?: number;
            /**
             * Format: int64
             * @description A multiple of 10240 up to 61440; the shape's default if absent
             */
            disk_mib?: number;
            /** @description Buckets to mount */
            disks?: components["schemas"]["DiskMount"][];
            /** @description What it may reach. With none it has the server's default, which allows all unless its operator has set another */
            egress?: string[];
            /** @description Set for every command. Values are never returned */
            envs?: {
                [key: string]: string;
            };
            /** @description For operators: the host to start it on. It may later move */
            host_id?: string;
            /** @description Give its ports URLs */
            ingress_enabled?: boolean;
            /** @description Those URLs need a token */
            ingress_token_required?: boolean;
            labels?: {
                [key: string]: string;
            };
            /** @description A lower-case DNS label, unique among the owner's live sandboxes. It becomes the hostname */
            name?: string;
            /** @description Private networks to join */
            networks?: components["schemas"]["NetworkRef"][];
            /** @description For operators: labels that every host it runs on must have */
            node_selector?: {
                [key: string]: string;
            };
            /** @description Recorded and returned; it has no effect */
            region?: string;
            /** @description For a rootfs that must be pulled. It is not stored */
            registry_auth?: components["schemas"]["RegistryAuth"][];
            /** @description A name from /v1/rootfs, a template's name or id, or an OCI reference with a tag or a slash; base if absent */
            rootfs?: string;
            /** @description An id from /v1/shapes. Required, unless snapshot_id is given */
            shape?: string;
            /** @description Send SIGTERM to its processes a minute before that */
            sigterm_before_expiry?: boolean;
            /** @description In place of rootfs: the id or name of a snapshot to start from */
            snapshot_id?: string;
            /** @description With any, SSH needs one of them as well as the API key */
            ssh_pubkeys?: string[];
            /**
             * Format: int64
             * @description Destroy it after this long, paused or not: 2 to 1440
             */
            timeout_minutes?: number;
            /**
             * Format: int64
             * @description In place of timeout_minutes: destroy it after 1 to 2592000 seconds. It sets only expires_at, which a fork inherits as it is
             */
            timeout_seconds?: number;
        };
        DebugSandbox: {
            /** @description Where its files are */
            dir: string;
            /** @description The command that runs its tests */
            rerun: string;
            sandbox: components["schemas"]["Sandbox"];
        };
        Disk: {
            config: components["schemas"]["DiskConfig"];
            created_at: string;
            id: string;
            /** @enum {string} */
            kind: "s3";
            name: string;
        };
        DiskAttached: {
            /** @description The sandbox's */
            id: string;
            mount_error?: string;
            /** @enum {string} */
            mount_status: "pending" | "mounted" | "error";
            ok: boolean;
        };
        DiskConfig: {
            bucket: string;
            /** @description Such as https://s3.eu-west-1.amazonaws.com */
            endpoint: string;
            /** @description By default us-east-1 */
            region?: string;
            /** @description Put the bucket in the path, and not in the host's name */
            use_path_style?: boolean;
        };
        DiskCredentials: {
            access_key: string;
            secret_key: string;
        };
        DiskDeleted: {
            deleted: boolean;
        };
        DiskDetached: {
            detached: boolean;
        };
        DiskEdit: {
            credentials: components["schemas"]["DiskCredentials"];
        };
        DiskMount: {
            /** @description The disk's id or name */
            disk_id: string;
            mount_path: string;
            /** @description A prefix in the bucket, to mount in place of all of it */
            sub_path?: string;
        };
        DiskRequest: {
            config: components["schemas"]["DiskConfig"];
            credentials: components["schemas"]["DiskCredentials"];
            /** @enum {string} */
            kind?: "s3";
            name: string;
        };
        DiskUsage: {
            /**
             * Format: int64
             * @description In a cluster, the sum over its hosts
             */
            free_bytes: number;
            /** @description Largest first */
            items: components["schemas"]["Usage"][];
            /** @description If true, items share blocks, which are counted in each */
            reflinks: boolean;
            /** Format: int64 */
            total_bytes: number;
        };
        Done: {
            ok: boolean;
        };
        EditBody: {
            /** Format: int64 */
            auto_pause_after_seconds?: number;
            /**
             * Format: int64
             * @description 0 is never
             */
            destroy_after_idle_seconds?: number;
            /** @description It wins over auto_pause_after_seconds */
            disable_auto_pause?: boolean;
            /** @description It wins over both */
            disable_timeout?: boolean;
            /** @description Turning it off ends the requests in progress, and every token */
            ingress_enabled?: boolean;
            ingress_token_required?: boolean;
            /** @description Merged into those that it has */
            labels?: {
                [key: string]: string;
            };
            remove_labels?: string[];
            sigterm_before_expiry?: boolean;
            /**
             * Format: int64
             * @description Expire this long from now
             */
            timeout_minutes?: number;
            /**
             * Format: int64
             * @description The same, in place of that: 1 to 2592000
             */
            timeout_seconds?: number;
        };
        Egress: {
            egress: string[];
            id: string;
        };
        EgressLog: {
            /** @description In order of first attempt */
            entries: components["schemas"]["Contact"][];
            id: string;
            /** @description There were more destinations than the log holds */
            incomplete: boolean;
            /** @description The rules that would allow just the TCP and UDP that was allowed */
            rules: string[];
        };
        EgressRequest: {
            /** @description Null or empty goes back to the server's default, which allows all unless its operator has set another */
            egress: string[];
        };
        Entry: {
            /**
             * Format: int64
             * @description Added to the balance, so a charge is negative
             */
            amount_microcredits: number;
            /**
             * Format: date-time
             * @description For usage, when that stretch of running began
             */
            at: string;
            /** Format: int64 */
            hourly_microcredits?: number;
            /** Format: int64 */
            id: number;
            /** @enum {string} */
            kind: "usage" | "minimum" | "grant" | "top_up";
            note?: string;
            sandbox_id?: string;
            sandbox_name?: string;
            /** Format: int64 */
            seconds?: number;
            shape?: string;
        };
        EnvelopeAccessToken: {
            data: components["schemas"]["AccessToken"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeAccount: {
            data: components["schemas"]["Account"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeBandwidth: {
            data: components["schemas"]["Bandwidth"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeBlob: {
            data: components["schemas"]["Blob"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeCodeResult: {
            data: components["schemas"]["CodeResult"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeDebugSandbox: {
            data: components["schemas"]["DebugSandbox"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeDisk: {
            data: components["schemas"]["Disk"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeDiskAttached: {
            data: components["schemas"]["DiskAttached"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeDiskDeleted: {
            data: components["schemas"]["DiskDeleted"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeDiskDetached: {
            data: components["schemas"]["DiskDetached"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeDiskUsage: {
            data: components["schemas"]["DiskUsage"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeDone: {
            data: components["schemas"]["Done"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeEgress: {
            data: components["schemas"]["Egress"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeEgressLog: {
            data: components["schemas"]["EgressLog"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeEntry: {
            data: components["schemas"]["Entry"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeExecResponse: {
            data: components["schemas"]["ExecResponse"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeFeedAuditEvent: {
            data: components["schemas"]["FeedAuditEvent"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeFeedEntry: {
            data: components["schemas"]["FeedEntry"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeFeedEvent: {
            data: components["schemas"]["FeedEvent"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeFileInfo: {
            data: components["schemas"]["FileInfo"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeForkTree: {
            data: components["schemas"]["ForkTree"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeForked: {
            data: components["schemas"]["Forked"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeHealth: {
            data: components["schemas"]["Health"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeHost: {
            data: components["schemas"]["Host"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeImage: {
            data: components["schemas"]["Image"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeInputTaken: {
            data: components["schemas"]["InputTaken"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeInterrupted: {
            data: components["schemas"]["Interrupted"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeJudgeStart: {
            data: components["schemas"]["JudgeStart"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeKey: {
            data: components["schemas"]["Key"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeLoadSeries: {
            data: components["schemas"]["LoadSeries"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeLogs: {
            data: components["schemas"]["Logs"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeMetrics: {
            data: components["schemas"]["Metrics"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeMetricsSeries: {
            data: components["schemas"]["MetricsSeries"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeNetwork: {
            data: components["schemas"]["Network"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeNewAccessToken: {
            data: components["schemas"]["NewAccessToken"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeNewAccount: {
            data: components["schemas"]["NewAccount"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeNewKey: {
            data: components["schemas"]["NewKey"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopePageAccount: {
            data: components["schemas"]["PageAccount"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopePageAttachedDisk: {
            data: components["schemas"]["PageAttachedDisk"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopePageDisk: {
            data: components["schemas"]["PageDisk"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopePageFileInfo: {
            data: components["schemas"]["PageFileInfo"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopePageHost: {
            data: components["schemas"]["PageHost"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopePageImage: {
            data: components["schemas"]["PageImage"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopePageKey: {
            data: components["schemas"]["PageKey"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopePageNetwork: {
            data: components["schemas"]["PageNetwork"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopePageSandbox: {
            data: components["schemas"]["PageSandbox"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopePageShape: {
            data: components["schemas"]["PageShape"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopePageSnapshot: {
            data: components["schemas"]["PageSnapshot"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopePageTemplate: {
            data: components["schemas"]["PageTemplate"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopePresets: {
            data: components["schemas"]["Presets"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopePrices: {
            data: components["schemas"]["Prices"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeProcess: {
            data: components["schemas"]["Process"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeProcesses: {
            data: components["schemas"]["Processes"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeReadiness: {
            data: components["schemas"]["Readiness"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeRootfsCatalog: {
            data: components["schemas"]["RootfsCatalog"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeSSHKeyCount: {
            data: components["schemas"]["SSHKeyCount"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeSandbox: {
            data: components["schemas"]["Sandbox"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeSandboxMetrics: {
            data: components["schemas"]["SandboxMetrics"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeSettings: {
            data: components["schemas"]["Settings"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeSnapshot: {
            data: components["schemas"]["Snapshot"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeSystemInfo: {
            data: components["schemas"]["SystemInfo"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeTemplate: {
            data: components["schemas"]["Template"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeURL: {
            data: components["schemas"]["URL"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeUpload: {
            data: components["schemas"]["Upload"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeUsageReport: {
            data: components["schemas"]["UsageReport"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeVerification: {
            data: components["schemas"]["Verification"];
            /** @enum {string} */
            status: "success";
        };
        EnvelopeWhoami: {
            data: components["schemas"]["Whoami"];
            /** @enum {string} */
            status: "success";
        };
        Event: {
            /**
             * Format: date-time
             * @description When it began
             */
            at: string;
            /**
             * Format: int64
             * @description At a denied connection
             */
            attempts?: number;
            /** Format: int64 */
            bytes?: number;
            /**
             * Format: double
             * @description Absent until it has ended. For paused, how long the guest ran on before it stood still
             */
            duration_ms?: number;
            /** @description Why it did not start or finish: an errno, an error's reason, or interrupted */
            error?: string;
            /** Format: int64 */
            exit_code?: number;
            /** @enum {string} */
            kind: "status" | "command" | "process" | "shell" | "code" | "ssh" | "upload" | "download" | "sync" | "denied";
            oom_killed?: boolean;
            /** @description For that status, or for denying a connection */
            reason?: string;
            signal?: string;
            /**
             * @description The one that the sandbox took
             * @enum {string}
             */
            status?: "creating" | "running" | "pausing" | "paused" | "resuming" | "forking" | "error" | "destroying" | "destroyed" | "failed";
            /** @description The command, code, path or destination: its first 1 KiB, with env values masked */
            subject?: string;
            timed_out?: boolean;
        };
        ExecBody: {
            args?: string[];
            /** @description A path, or a name to find on PATH */
            cmd: string;
            /** @description An absolute path; the image's WORKDIR, or /, if absent */
            cwd?: string;
            /**
             * @description Of stdin, stdout and stderr. text replaces invalid UTF-8; base64 is exact
             * @enum {string}
             */
            encoding?: "text" | "base64";
            /** @description Adds to and overrides the sandbox's envs */
            env?: {
                [key: string]: string;
            };
            /** @description Streamed only: leave stdin open for the stdin route */
            keep_stdin?: boolean;
            /** @description In the request's encoding */
            stdin?: string;
            /** @description Answer with NDJSON frames */
            stream?: boolean;
            /**
             * Format: int64
             * @description After this the process tree is killed; one hour if absent
             */
            timeout_ms?: number;
            /** @description A name or uid, optionally with :group; the image's USER, or root, if absent */
            user?: string;
        };
        ExecFrame: {
            errno?: string;
            error?: string;
            /** Format: int64 */
            exit_code?: number;
            hb?: boolean;
            oom_killed?: boolean;
            /** @enum {string} */
            reason?: "busy" | "conflict" | "disk_full" | "forbidden" | "guest_unreachable" | "internal" | "invalid" | "method_not_allowed" | "no_capacity" | "no_credit" | "not_found" | "not_implemented" | "not_json" | "output_offset_expired" | "over_quota" | "preparing" | "rate_limited" | "registry" | "request_timeout" | "too_large" | "unauthorized" | "unavailable" | "unrestorable";
            signal?: string;
            stderr?: string;
            stdout?: string;
            timed_out?: boolean;
        };
        ExecResponse: {
            /** Format: double */
            exec_ms: number;
            result: components["schemas"]["ExecResult"];
        };
        ExecResult: {
            /** @description Set if the program itself could not be run: ENOENT, EACCES and the like */
            errno?: string;
            /** @description Why the command did not start */
            error?: string;
            /**
             * Format: int64
             * @description -1 if the command did not start or a signal ended it
             */
            exit_code: number;
            /** @description The guest ran out of memory and killed the command or a child of it */
            oom_killed: boolean;
            /** @description The signal that ended it, such as SIGKILL */
            signal?: string;
            stderr: string;
            stdout: string;
            timed_out: boolean;
            /** @description stdout or stderr passed 1 MiB and was cut */
            truncated: boolean;
        };
        Failure: {
            /**
             * Format: int64
             * @description The HTTP status
             */
            code: number;
            /** @description 4xx only: the message, or an object keyed by the field at fault */
            data?: unknown;
            /** @description The guest's system error, such as ENOENT */
            errno?: string;
            /** @description The cause and, where there is one, the remedy */
            message: string;
            /**
             * @description The kind of failure, for programs
             * @enum {string}
             */
            reason: "busy" | "conflict" | "disk_full" | "forbidden" | "guest_unreachable" | "internal" | "invalid" | "method_not_allowed" | "no_capacity" | "no_credit" | "not_found" | "not_implemented" | "not_json" | "output_offset_expired" | "over_quota" | "preparing" | "rate_limited" | "registry" | "request_timeout" | "too_large" | "unauthorized" | "unavailable" | "unrestorable";
            /**
             * @description fail for 4xx, error for 5xx
             * @enum {string}
             */
            status: "fail" | "error";
        };
        FeedAuditEvent: {
            data: components["schemas"]["AuditEvent"][];
            /** @description The cursor of the next part, if there is one */
            next?: string;
        };
        FeedEntry: {
            data: components["schemas"]["Entry"][];
            /** @description The cursor of the next part, if there is one */
            next?: string;
        };
        FeedEvent: {
            data: components["schemas"]["Event"][];
            /** @description The cursor of the next part, if there is one */
            next?: string;
        };
        Figure: {
            png_base64: string;
        };
        FileInfo: {
            /** Format: int32 */
            gid: number;
            link_target?: string;
            /** @description Permission bits in octal */
            mode: string;
            /** Format: date-time */
            modified_at: string;
            name: string;
            /** Format: int64 */
            size: number;
            /** @enum {string} */
            type: "file" | "dir" | "symlink" | "other";
            /** Format: int32 */
            uid: number;
        };
        Foreground: {
            args?: string[];
            cmd: string;
            /** Format: int64 */
            pid: number;
        };
        ForkBody: {
            /** @description Merged into those */
            add_envs?: {
                [key: string]: string;
            };
            /**
             * Format: int64
             * @description 0 is never
             */
            auto_pause_after_seconds?: number;
            /**
             * Format: int64
             * @description How many children, up to 256; 1 if absent. All are made, or none
             */
            count?: number;
            /**
             * Format: int64
             * @description 0 is never
             */
            destroy_after_idle_seconds?: number;
            /** @description In place of the source's */
            egress?: string[];
            /** @description In place of all of the source's, for new commands. Running processes keep what they have */
            envs?: {
                [key: string]: string;
            };
            /** @description For operators: the host to start it on. It may later move */
            host_id?: string;
            ingress_enabled?: boolean;
            ingress_token_required?: boolean;
            /** @description Merged into the source's */
            labels?: {
                [key: string]: string;
            };
            /** @description For a single child */
            name?: string;
            /** @description For operators: labels that every host it runs on must have */
            node_selector?: {
                [key: string]: string;
            };
            sigterm_before_expiry?: boolean;
            /** @description In place of the source's */
            ssh_pubkeys?: string[];
            start_paused?: boolean;
            /**
             * Format: int64
             * @description Counted from the fork, also when inherited; 0 is never
             */
            timeout_minutes?: number;
            /**
             * Format: int64
             * @description In place of that, as for a create
             */
            timeout_seconds?: number;
        };
        ForkTree: {
            /** @description Oldest first, so the root comes first */
            sandboxes: components["schemas"]["Relative"][];
            /** @description Some are left out */
            truncated: boolean;
        };
        Forked: {
            /**
             * Format: int64
             * @description Pause it when it has been idle this long: 60 to 86400
             */
            auto_pause_after_seconds?: number;
            /**
             * Format: int64
             * @description -1 is unmetered
             */
            bandwidth_quota_bytes: number;
            children: components["schemas"]["Sandbox"][];
            /**
             * Format: int64
             * @description What it has been charged so far
             */
            cost_microcredits?: number;
            /** Format: date-time */
            created_at: string;
            created_by: string;
            /**
             * Format: int64
             * @description Destroy it when it has been idle this long: 5 to 86400
             */
            destroy_after_idle_seconds?: number;
            /** Format: date-time */
            destroyed_at?: string;
            /** Format: int64 */
            disk_mib: number;
            /** @description It is paused, and that state is safe in the server's bucket */
            durable?: boolean;
            /**
             * Format: date-time
             * @description When its last state that reached the bucket was saved. If its host is lost, it can go back to that
             */
            durable_at?: string;
            egress: string[];
            /** @description Names only */
            envs?: string[];
            /** Format: date-time */
            expires_at?: string;
            forked_from?: string;
            /** @description In a cluster, the host that it runs on, or last ran on */
            host_id?: string;
            id: string;
            ingress_enabled: boolean;
            ingress_token_required?: boolean;
            /** @description Put a port in place of <port> */
            ingress_url_template?: string;
            /** @description Its address on private networks, while it runs. A resume changes it */
            ip: string;
            labels?: {
                [key: string]: string;
            };
            /** Format: date-time */
            last_resumed_at?: string;
            /** Format: int64 */
            mem_mib: number;
            name: string;
            network_ids?: string[];
            node_selector?: {
                [key: string]: string;
            };
            /**
             * Format: date-time
             * @description When it was last paused
             */
            paused_at?: string;
            region?: string;
            rootfs: string;
            /** Format: date-time */
            running_at?: string;
            /**
             * Format: int64
             * @description In all, so far, rounded up
             */
            running_seconds: number;
            shape: string;
            /** @description Send SIGTERM to its processes a minute before that */
            sigterm_before_expiry?: boolean;
            /** @description The snapshot that it was created from, or last rolled back to */
            snapshot_id?: string;
            /**
             * Format: double
             * @description Time from the request to a guest that can run commands
             */
            spawn_ms: number;
            ssh_pubkeys?: string[];
            /** @enum {string} */
            status: "creating" | "running" | "pausing" | "paused" | "resuming" | "forking" | "error" | "destroying" | "destroyed" | "failed";
            /** @description Why it failed or cannot resume, or was paused or destroyed unasked */
            status_reason?: string;
            /**
             * Format: int64
             * @description Destroy it after this long, paused or not: 2 to 1440
             */
            timeout_minutes?: number;
            /** Format: int64 */
            vcpu: number;
        };
        Health: {
            up: boolean;
        };
        Host: {
            /** @description For operators */
            address?: string;
            /** Format: int64 */
            cpus: number;
            /** @description It is draining, runs no sandbox, and has nothing that is not in the bucket */
            drained?: boolean;
            /**
             * Format: int64
             * @description Memory for VMs, less the shapes of those that run. Memory is overcommitted, so at 0 more may still fit
             */
            free_mib: number;
            id: string;
            /** @description For operators */
            labels?: {
                [key: string]: string;
            };
            /**
             * Format: int64
             * @description Memory for VMs
             */
            mem_mib: number;
            /** @description Only in the answer to a drain, which may be repeated: what keeps the drain from ending, if anything but time does */
            obstacle?: string;
            /** @description As in /v1/rootfs */
            rootfses: string[];
            /**
             * Format: date-time
             * @description In a cluster, when it was last heard
             */
            seen_at?: string;
            /** @description active, draining or dead */
            status: string;
            /** @description For operators */
            version?: string;
            /**
             * Format: int64
             * @description VMs that serve a sandbox
             */
            vm_count: number;
            /** @description For operators */
            vmm?: string;
        };
        Image: {
            /** @description Of its configuration, which is Docker's image id */
            digest: string;
            /** @description It is safe in the server's bucket */
            durable?: boolean;
            /** @description For rootfs */
            name: string;
            /** Format: date-time */
            pulled_at: string;
            /** Format: int64 */
            size_bytes: number;
        };
        ImageRequest: {
            /** @description In place of name: the id of an upload that docker save wrote, not compressed. It is used up */
            archive?: string;
            /** @description An OCI reference. Its registry is asked even if it has been pulled before */
            name?: string;
            registry_auth?: components["schemas"]["RegistryAuth"][];
        };
        InputTaken: {
            /**
             * Format: int64
             * @description Counts the inputs that this process has been given
             */
            input_seq: number;
        };
        Interrupted: {
            was_running: boolean;
        };
        JudgeFrame: {
            /**
             * Format: int64
             * @description With done or stopped, if billing is on: what the batch was charged
             */
            cost_microcredits?: number;
            done?: boolean;
            hb?: boolean;
            start?: components["schemas"]["JudgeStart"];
            /** @description In place of done. The remaining programs get no verdict */
            stopped?: components["schemas"]["JudgeStop"];
            verdict?: components["schemas"]["Verdict"];
        };
        JudgeRequest: {
            /** @description Run identical programs once */
            deduplicate?: boolean;
            /** @description Remove exit, subprocess.Popen, os.system and the like, as the HumanEval harness does */
            disable_os_calls?: boolean;
            /** @description Skip a program's other cases once one has not passed */
            fail_fast?: boolean;
            /**
             * @description vm, the default, gives each program a fresh VM; process, a fresh process and scratch filesystem
             * @enum {string}
             */
            isolation?: "vm" | "process";
            /**
             * Format: int64
             * @description Programs to run at once; the server's maximum if absent or above it
             */
            jobs?: number;
            /** @description python if absent; see docs/judge.md for the others. Commands need none */
            language?: string;
            /** @description Python modules to import before the snapshot */
            preload?: string[];
            programs?: components["schemas"]["Program"][];
            /** @description If absent, a built-in image that has the language */
            rootfs?: string;
            /**
             * Format: int64
             * @description With it, a Python program draws the same random numbers each time
             */
            seed?: number;
            /** @description A shell command, run once as root with a network. What it installs is kept for later batches */
            setup?: string;
            /** @description What it may reach, as for a sandbox */
            setup_egress?: string[];
            /** @description s-1vcpu-1gb if absent */
            shape?: string;
            /**
             * Format: int64
             * @description CPU time divided by the slowdown, plus time asleep. 3000 if absent
             */
            time_limit_ms?: number;
            /** @description Where commands run */
            workspace?: components["schemas"]["Workspace"];
        };
        JudgeStart: {
            /** @description Of the root filesystem, after any setup */
            image_digest: string;
            /** @description What the language's tool gives as its version */
            interpreter?: string;
            isolation: string;
            /** Format: int64 */
            jobs: number;
            /** Format: int64 */
            mem_mib: number;
            rootfs: string;
            shape: string;
            /**
             * Format: double
             * @description How many times slower Python runs in a guest than on the host
             */
            slowdown: number;
            /** Format: int64 */
            time_limit_ms: number;
            /** @description The server's */
            version: string;
            vmm: string;
        };
        JudgeStop: {
            message: string;
            /** @enum {string} */
            reason: "busy" | "conflict" | "disk_full" | "forbidden" | "guest_unreachable" | "internal" | "invalid" | "method_not_allowed" | "no_capacity" | "no_credit" | "not_found" | "not_implemented" | "not_json" | "output_offset_expired" | "over_quota" | "preparing" | "rate_limited" | "registry" | "request_timeout" | "too_large" | "unauthorized" | "unavailable" | "unrestorable";
        };
        Key: {
            /** Format: date-time */
            created_at: string;
            /** @description Its first and last few characters */
            hint: string;
            id: string;
            /**
             * Format: date-time
             * @description To the minute
             */
            last_used_at?: string;
            name: string;
            /** Format: date-time */
            revoked_at?: string;
        };
        KeyRequest: {
            /** @description What it is for */
            name: string;
        };
        LoadPoint: {
            /**
             * Format: double
             * @description The average since the reading before
             */
            cpu_cores_used: number;
            /**
             * Format: double
             * @description Of the cores that it is allocated
             */
            cpu_pct: number;
            /**
             * Format: int64
             * @description What the guest cannot give to a new program
             */
            memory_bytes: number;
            /** Format: double */
            memory_pct: number;
            /** Format: date-time */
            ts: string;
        };
        LoadSeries: {
            /** @description Oldest first. There are none for the time that it did not run */
            points: components["schemas"]["LoadPoint"][];
            sandbox_id: string;
            /** Format: int64 */
            step_seconds: number;
            /** Format: int64 */
            window_seconds: number;
        };
        Logs: {
            /** @description The end of the guest's console: the kernel's errors, and what hooks print */
            console: string;
            id: string;
            /** @enum {string} */
            status: "creating" | "running" | "pausing" | "paused" | "resuming" | "forking" | "error" | "destroying" | "destroyed" | "failed";
            /** @description The cause of its death, among others */
            status_reason?: string;
            /** @description The monitor's errors */
            vmm: string;
        };
        Metrics: {
            /** @description By status */
            current: {
                [key: string]: number;
            };
            window: components["schemas"]["MetricsWindow"];
        };
        MetricsBucket: {
            /** Format: int64 */
            destroyed: number;
            /**
             * Format: int64
             * @description On average, rounded up
             */
            running: number;
            /** Format: int64 */
            spawned: number;
            /** Format: date-time */
            ts: string;
        };
        MetricsSeries: {
            /** @enum {string} */
            bucket: "hour" | "day";
            /** @description Oldest first, empty ones too */
            buckets: components["schemas"]["MetricsBucket"][];
            /** Format: date-time */
            from: string;
            /** Format: date-time */
            to: string;
        };
        MetricsWindow: {
            /**
             * Format: int64
             * @description Sent. It is counted when a sandbox is paused or ends
             */
            bandwidth_bytes: number;
            by_shape: {
                [key: string]: components["schemas"]["Consumed"];
            };
            compute: components["schemas"]["Compute"];
            /**
             * Format: int64
             * @description Those that failed too
             */
            destroyed: number;
            /**
             * Format: date-time
             * @description Rounded down to a whole hour, or day for a long period
             */
            from: string;
            /**
             * Format: int64
             * @description Running time
             */
            lifetime_seconds: number;
            /** Format: int64 */
            spawned: number;
            /**
             * Format: date-time
             * @description Rounded up to one
             */
            to: string;
        };
        Network: {
            /** Format: date-time */
            created_at: string;
            id: string;
            /** Format: int64 */
            member_count: number;
            /** @description Not in a list of networks */
            members?: components["schemas"]["NetworkMember"][];
            name: string;
        };
        NetworkMember: {
            ip?: string;
            name: string;
            sandbox_id: string;
            /** @enum {string} */
            status: "creating" | "running" | "pausing" | "paused" | "resuming" | "forking" | "error" | "destroying" | "destroyed" | "failed";
        };
        NetworkRef: {
            /** @description Its id or its name */
            id: string;
        };
        NetworkRequest: {
            /** @description A lower-case DNS label, unique among the owner's networks */
            name: string;
        };
        NewAccessToken: {
            /** Format: date-time */
            created_at: string;
            enabled: boolean;
            /** Format: date-time */
            rotated_at?: string;
            /** @description What to send as X-Api-Key. It is not stored, and cannot be shown again */
            token: string;
        };
        NewAccount: {
            /**
             * Format: int64
             * @description Present while billing is on. Running sandboxes are counted to this second
             */
            balance_microcredits?: number;
            /** Format: date-time */
            created_at: string;
            id: string;
            /** @description What counts against each quota now, but for requests */
            in_use: {
                [key: string]: number;
            };
            key: components["schemas"]["NewKey"];
            /** @description Those set for it in place of the defaults. -1 is unlimited */
            own_quotas: {
                [key: string]: number;
            };
            /** @description Those in force, by name: sandboxes, commands, vcpus, memory_mib, storage_mib, requests_per_minute */
            quotas: {
                [key: string]: number;
            };
            /** @enum {string} */
            role: "user" | "operator";
            /** @description Its keys are refused, and its sandboxes paused */
            suspended: boolean;
        };
        NewKey: {
            /** Format: date-time */
            created_at: string;
            /** @description Its first and last few characters */
            hint: string;
            id: string;
            /**
             * Format: date-time
             * @description To the minute
             */
            last_used_at?: string;
            name: string;
            /** Format: date-time */
            revoked_at?: string;
            /** @description What to send as X-Api-Key. It is not stored, and cannot be shown again */
            secret: string;
        };
        PageAccount: {
            data: components["schemas"]["Account"][];
            pagination: components["schemas"]["Pagination"];
        };
        PageAttachedDisk: {
            data: components["schemas"]["AttachedDisk"][];
            pagination: components["schemas"]["Pagination"];
        };
        PageDisk: {
            data: components["schemas"]["Disk"][];
            pagination: components["schemas"]["Pagination"];
        };
        PageFileInfo: {
            data: components["schemas"]["FileInfo"][];
            pagination: components["schemas"]["Pagination"];
        };
        PageHost: {
            data: components["schemas"]["Host"][];
            pagination: components["schemas"]["Pagination"];
        };
        PageImage: {
            data: components["schemas"]["Image"][];
            pagination: components["schemas"]["Pagination"];
        };
        PageKey: {
            data: components["schemas"]["Key"][];
            pagination: components["schemas"]["Pagination"];
        };
        PageNetwork: {
            data: components["schemas"]["Network"][];
            pagination: components["schemas"]["Pagination"];
        };
        PageSandbox: {
            data: components["schemas"]["Sandbox"][];
            pagination: components["schemas"]["Pagination"];
        };
        PageShape: {
            data: components["schemas"]["Shape"][];
            pagination: components["schemas"]["Pagination"];
        };
        PageSnapshot: {
            data: components["schemas"]["Snapshot"][];
            pagination: components["schemas"]["Pagination"];
        };
        PageTemplate: {
            data: components["schemas"]["Template"][];
            pagination: components["schemas"]["Pagination"];
        };
        Pagination: {
            /** Format: int64 */
            count: number;
            /** Format: int64 */
            limit: number;
            /** Format: int64 */
            offset: number;
            /** Format: int64 */
            total: number;
        };
        Presets: {
            /** @description The rules of a sandbox that is given none */
            default: string[];
            presets: {
                [key: string]: string[];
            };
            /** @description It changes when they do */
            version: string;
        };
        Prices: {
            /** @description If false, nothing is charged */
            billing: boolean;
            /**
             * Format: int64
             * @description The least that a sandbox is charged for
             */
            minimum_seconds: number;
            /** @description What an hour of running costs, for every shape */
            shape_hour_microcredits: {
                [key: string]: number;
            };
        };
        Problem: {
            /** @description Relative to the data directory */
            dir: string;
            /** @description In a cluster, the host that has it */
            host_id?: string;
            /** @description Of the sandbox or snapshot. If several share the directory, of the oldest snapshot or sandbox */
            id?: string;
            kind: string;
            name?: string;
            problem: string;
        };
        Process: {
            args?: string[];
            /** @description args has only their first 8 KiB */
            args_cut?: boolean;
            cmd: string;
            /** Format: date-time */
            created_at: string;
            cwd: string;
            /**
             * Format: int64
             * @description null while it runs, and if a signal ended it
             */
            exit_code: number | null;
            /** Format: date-time */
            finished_at: string | null;
            /** @description What has the terminal now */
            foreground?: components["schemas"]["Foreground"];
            /** @enum {string} */
            kind: "process" | "pty";
            leader_exited: boolean;
            oom_killed?: boolean;
            output: components["schemas"]["ProcessOutput"];
            /** Format: int64 */
            pid: number;
            process_id: string;
            signal?: string;
            /** @enum {string} */
            state: "running" | "terminating" | "exited";
            /** @description All that it started has ended too */
            tree_exited: boolean;
        };
        ProcessBody: {
            args?: string[];
            /** @description A path, or a name to find on PATH. With pty it may be left out, for a login shell */
            cmd?: string;
            /** @description An absolute path; the image's WORKDIR, or /, if absent */
            cwd?: string;
            /** @description Adds to and overrides the sandbox's envs */
            env?: {
                [key: string]: string;
            };
            /** @description Give it a terminal, in place of pipes */
            pty?: components["schemas"]["TerminalSize"];
            /** @description A name or uid, optionally with :group; the image's USER, or root, if absent */
            user?: string;
        };
        ProcessFrame: {
            data_base64?: string;
            error?: string;
            /** Format: int64 */
            exit_code?: number;
            /** Format: int64 */
            oldest_available_seq?: number;
            oom_killed?: boolean;
            /** @enum {string} */
            reason?: "busy" | "conflict" | "disk_full" | "forbidden" | "guest_unreachable" | "internal" | "invalid" | "method_not_allowed" | "no_capacity" | "no_credit" | "not_found" | "not_implemented" | "not_json" | "output_offset_expired" | "over_quota" | "preparing" | "rate_limited" | "registry" | "request_timeout" | "too_large" | "unauthorized" | "unavailable" | "unrestorable";
            /** Format: int64 */
            seq?: number;
            signal?: string;
            /** @enum {string} */
            stream?: "stdout" | "stderr" | "pty";
            /** @enum {string} */
            type: "data" | "heartbeat" | "exit" | "error";
        };
        ProcessInput: {
            data_base64: string;
        };
        ProcessOutput: {
            /** Format: int64 */
            bytes: number;
            /** Format: int64 */
            newest_seq: number;
            /** Format: int64 */
            oldest_seq: number;
        };
        Processes: {
            processes: components["schemas"]["Process"][];
        };
        Program: {
            /** @description Tests that each get a result */
            cases?: components["schemas"]["Case"][];
            code?: string;
            command?: components["schemas"]["Command"];
            /** @description Returned in the verdict */
            id?: string;
            reference?: components["schemas"]["Reference"];
            /** @description Source that follows the code, and must run to its end */
            tests?: string;
            /**
             * Format: int64
             * @description In place of the batch's
             */
            time_limit_ms?: number;
        };
        Readiness: {
            ready: boolean;
            reason?: string;
        };
        RechargeRequest: {
            /**
             * Format: int64
             * @description Up to 100 GiB
             */
            add_bytes: number;
        };
        Reference: {
            /** @description Python that may define arguments(input), expected(output) and same(output, expected, arguments) */
            checker?: string;
            code: string;
            /** @description The name that both define */
            function: string;
            /** @description Each gets a process and a result. The time limit is for each call */
            suites: components["schemas"]["Suite"][];
        };
        RegistryAuth: {
            identity_token?: string;
            password?: string;
            /** @description Its host, such as ghcr.io or docker.io */
            registry: string;
            registry_token?: string;
            username?: string;
        };
        Relative: {
            /** Format: date-time */
            created_at: string;
            forked_from?: string;
            id: string;
            name: string;
            /** @enum {string} */
            status: "creating" | "running" | "pausing" | "paused" | "resuming" | "forking" | "error" | "destroying" | "destroyed" | "failed";
        };
        ResizeRequest: {
            /**
             * Format: int64
             * @description A multiple of 10240 up to 61440, and no less than it has
             */
            disk_mib: number;
        };
        ResumeBody: {
            /** @description Boot from its disk, and give up its memory and processes */
            cold_boot?: boolean;
            /** @description For operators: the host to resume it on */
            host_id?: string;
            /** @description Go back to its last state that reached the bucket, and give up any later one, as when that was on a host that is lost */
            last_durable?: boolean;
        };
        RollbackRequest: {
            /** @description Boot from the snapshot's disk, and leave out its memory */
            cold_boot?: boolean;
            /** @description The id or name of one of the owner's snapshots */
            snapshot_id: string;
        };
        RootfsCatalog: {
            default: string;
            entries: components["schemas"]["RootfsEntry"][];
            rootfs: string[];
        };
        RootfsEntry: {
            description: string;
            name: string;
        };
        SSHKeyCount: {
            /** Format: int64 */
            count: number;
        };
        SSHKeys: {
            keys: string[];
        };
        Sandbox: {
            /**
             * Format: int64
             * @description Pause it when it has been idle this long: 60 to 86400
             */
            auto_pause_after_seconds?: number;
            /**
             * Format: int64
             * @description -1 is unmetered
             */
            bandwidth_quota_bytes: number;
            /**
             * Format: int64
             * @description What it has been charged so far
             */
            cost_microcredits?: number;
            /** Format: date-time */
            created_at: string;
            created_by: string;
            /**
             * Format: int64
             * @description Destroy it when it has been idle this long: 5 to 86400
             */
            destroy_after_idle_seconds?: number;
            /** Format: date-time */
            destroyed_at?: string;
            /** Format: int64 */
            disk_mib: number;
            /** @description It is paused, and that state is safe in the server's bucket */
            durable?: boolean;
            /**
             * Format: date-time
             * @description When its last state that reached the bucket was saved. If its host is lost, it can go back to that
             */
            durable_at?: string;
            egress: string[];
            /** @description Names only */
            envs?: string[];
            /** Format: date-time */
            expires_at?: string;
            forked_from?: string;
            /** @description In a cluster, the host that it runs on, or last ran on */
            host_id?: string;
            id: string;
            ingress_enabled: boolean;
            ingress_token_required?: boolean;
            /** @description Put a port in place of <port> */
            ingress_url_template?: string;
            /** @description Its address on private networks, while it runs. A resume changes it */
            ip: string;
            labels?: {
                [key: string]: string;
            };
            /** Format: date-time */
            last_resumed_at?: string;
            /** Format: int64 */
            mem_mib: number;
            name: string;
            network_ids?: string[];
            node_selector?: {
                [key: string]: string;
            };
            /**
             * Format: date-time
             * @description When it was last paused
             */
            paused_at?: string;
            region?: string;
            rootfs: string;
            /** Format: date-time */
            running_at?: string;
            /**
             * Format: int64
             * @description In all, so far, rounded up
             */
            running_seconds: number;
            shape: string;
            /** @description Send SIGTERM to its processes a minute before that */
            sigterm_before_expiry?: boolean;
            /** @description The snapshot that it was created from, or last rolled back to */
            snapshot_id?: string;
            /**
             * Format: double
             * @description Time from the request to a guest that can run commands
             */
            spawn_ms: number;
            ssh_pubkeys?: string[];
            /** @enum {string} */
            status: "creating" | "running" | "pausing" | "paused" | "resuming" | "forking" | "error" | "destroying" | "destroyed" | "failed";
            /** @description Why it failed or cannot resume, or was paused or destroyed unasked */
            status_reason?: string;
            /**
             * Format: int64
             * @description Destroy it after this long, paused or not: 2 to 1440
             */
            timeout_minutes?: number;
            /** Format: int64 */
            vcpu: number;
        };
        SandboxMetrics: {
            /** Format: date-time */
            as_of: string;
            /** Format: double */
            cpu_cores_allocated: number;
            /**
             * Format: double
             * @description The average since the reading before
             */
            cpu_cores_used: number;
            /**
             * Format: double
             * @description Of the cores that it is allocated
             */
            cpu_pct: number;
            /**
             * Format: int64
             * @description What the guest cannot give to a new program
             */
            memory_bytes: number;
            /** Format: int64 */
            memory_limit_bytes: number;
            /** Format: double */
            memory_pct: number;
            sandbox_id: string;
        };
        SandboxStats: {
            /** Format: int64 */
            other: number;
            /** Format: int64 */
            paused: number;
            /** Format: int64 */
            running: number;
            /**
             * Format: int64
             * @description Includes ended sandboxes
             */
            total: number;
        };
        Settings: {
            /** @description Running is charged for, and needs credit. It is metered either way */
            billing: boolean;
            /** @enum {string} */
            cpu_rule_action: "pause" | "destroy";
            /**
             * Format: int64
             * @description A sandbox is stopped if it averages more than this share of its vCPUs. 0 is off
             */
            cpu_rule_percent: number;
            /**
             * Format: int64
             * @description The time over which that is taken
             */
            cpu_rule_seconds: number;
            /** @description For each account that is not an operator's */
            default_quotas: {
                [key: string]: number;
            };
            /**
             * Format: int64
             * @description For the shape's memory
             */
            gib_hour_microcredits: number;
            /**
             * Format: int64
             * @description 0 is for ever
             */
            keep_audit_days: number;
            /**
             * Format: int64
             * @description For an ended sandbox's record and timeline. 0 is for ever
             */
            keep_sandboxes_days: number;
            /**
             * Format: int64
             * @description For commands, transfers and denied connections. 0 is for ever
             */
            keep_timeline_days: number;
            /**
             * Format: int64
             * @description A sandbox that ran for less is charged the rest when it is destroyed
             */
            minimum_seconds: number;
            /** @description For these shapes, in place of both */
            shape_hour_microcredits: {
                [key: string]: number;
            };
            /**
             * Format: int64
             * @description Granted once to each account
             */
            starting_microcredits: number;
            /**
             * Format: int64
             * @description A shape with a share of a core pays that share
             */
            vcpu_hour_microcredits: number;
        };
        SettingsEdit: {
            billing?: boolean;
            /** @enum {string} */
            cpu_rule_action?: "pause" | "destroy";
            /** Format: int64 */
            cpu_rule_percent?: number;
            /** Format: int64 */
            cpu_rule_seconds?: number;
            /** @description Each is set; -1 removes one */
            default_quotas?: {
                [key: string]: number;
            };
            /** Format: int64 */
            gib_hour_microcredits?: number;
            /** Format: int64 */
            keep_audit_days?: number;
            /** Format: int64 */
            keep_sandboxes_days?: number;
            /** Format: int64 */
            keep_timeline_days?: number;
            /** Format: int64 */
            minimum_seconds?: number;
            /** @description Each is set; -1 removes a shape's own price */
            shape_hour_microcredits?: {
                [key: string]: number;
            };
            /** Format: int64 */
            starting_microcredits?: number;
            /** Format: int64 */
            vcpu_hour_microcredits?: number;
        };
        Shape: {
            /**
             * Format: int64
             * @description Share of one core, for shapes smaller than a core
             */
            cpu_quota_pct?: number;
            /** Format: int64 */
            default_disk_mib: number;
            id: string;
            /** Format: int64 */
            mem_mib: number;
            /** Format: int64 */
            vcpu: number;
        };
        SignalRequest: {
            /** @enum {string} */
            signal: "SIGHUP" | "SIGINT" | "SIGQUIT" | "SIGKILL" | "SIGTERM" | "SIGUSR1" | "SIGUSR2" | "SIGWINCH" | "SIGSTOP" | "SIGCONT";
        };
        Snapshot: {
            /** Format: date-time */
            created_at: string;
            /** Format: int64 */
            disk_mib: number;
            /** @description It is safe in the server's bucket */
            durable?: boolean;
            id: string;
            /** Format: int64 */
            mem_mib: number;
            name?: string;
            /** Format: date-time */
            ready_at?: string;
            rootfs: string;
            sandbox_id: string;
            shape: string;
            /**
             * Format: int64
             * @description What its files take, counting what they share with others
             */
            size_bytes: number;
            /** @enum {string} */
            status: "creating" | "ready" | "deleting";
            /** @enum {string} */
            type: "full" | "disk";
            /** Format: int64 */
            vcpu: number;
        };
        SnapshotRequest: {
            /** @description Letters, digits, dots, dashes and underscores; unique among the owner's snapshots */
            name?: string;
            /**
             * @description full if absent
             * @enum {string}
             */
            type?: "full" | "disk";
        };
        Start: {
            /** @description The program and its arguments */
            command: string[];
            /** @description Tried until it exits with 0 */
            ready_command?: string[];
            /**
             * Format: int64
             * @description Tried until it accepts a connection
             */
            ready_port?: number;
            /**
             * Format: int64
             * @description For becoming ready; 300 if absent
             */
            timeout_seconds?: number;
        };
        Suite: {
            /** @description JSON text: an array with an array of arguments for each call */
            inputs: string;
            name?: string;
        };
        SystemInfo: {
            /** @description True if guests run without hardware virtualisation */
            emulated: boolean;
            /**
             * Format: int64
             * @description VMs that are warm and idle
             */
            pooled: number;
            /**
             * Format: int64
             * @description VMs that serve a sandbox
             */
            sandboxes: number;
            version: string;
            /** @description The virtual machine monitor in use */
            vmm: string;
            /**
             * Format: int64
             * @description VMs on their way into the pool
             */
            warming: number;
        };
        Template: {
            /**
             * Format: int64
             * @description Above 1 if a restart of the server interrupted the build
             */
            attempts: number;
            /** @description The image that its last stage begins with */
            base: string;
            /** Format: date-time */
            built_at?: string;
            /** @description Its ENTRYPOINT and CMD. A sandbox does not run that by itself */
            command?: string[];
            /** Format: date-time */
            created_at: string;
            /** @description Only with include=dockerfile */
            dockerfile?: string;
            /** @description It is safe in the server's bucket */
            durable?: boolean;
            /** @description Why the build failed, with the end of the failing step's output */
            error?: string;
            evictable?: boolean;
            /**
             * Format: int64
             * @description Of its root image. The name is CreateOS's; the filesystem is erofs
             */
            ext4_size_bytes: number;
            /**
             * Format: int64
             * @description The Dockerfile's line, if a step failed
             */
            failed_line?: number;
            id: string;
            name: string;
            shape: string;
            start?: components["schemas"]["Start"];
            /** @enum {string} */
            status: "pending" | "building" | "ready" | "failed";
        };
        TemplateBody: {
            /** @description The image to begin with, where there is no Dockerfile or that has no FROM */
            base?: string;
            /** @description Values for ARG */
            build_args?: {
                [key: string]: string;
            };
            /** @description The id of an upload: a tar archive, which may be compressed, for COPY and ADD. The build uses it up */
            context?: string;
            /** @description Its text. Required, unless base is given */
            dockerfile?: string;
            /** @description What the build's steps may reach, as for a sandbox. Sandboxes do not inherit it */
            egress?: string[];
            /** @description The image cache may delete the template, as it does a pulled image */
            evictable?: boolean;
            /** @description Lower-case letters, digits and dashes */
            name: string;
            /** @description Run every step, even those whose layer is cached */
            no_cache?: boolean;
            /** @description Ask the registry about each tag, even one that has been pulled */
            pull?: boolean;
            registry_auth?: components["schemas"]["RegistryAuth"][];
            /** @description If the name is taken, take it over once this build has succeeded */
            replace?: boolean;
            /** @description The shape whose snapshot the build takes. Any other gets its own on first use */
            shape?: string;
            start?: components["schemas"]["Start"];
            /** @description The stage to build; the last if absent */
            target?: string;
            /**
             * Format: int64
             * @description For the whole build; an hour if absent
             */
            timeout_seconds?: number;
        };
        TemplateLog: {
            /** Format: int64 */
            attempt?: number;
            error?: string;
            final?: boolean;
            hb?: boolean;
            /** @enum {string} */
            level?: "info" | "error";
            line?: string;
            status?: string;
            /** Format: date-time */
            ts?: string;
        };
        TerminalSize: {
            /** Format: int64 */
            cols?: number;
            /** Format: int64 */
            rows?: number;
        };
        TestResult: {
            detail?: string;
            exception?: string;
            name?: string;
            /** @enum {string} */
            outcome: "passed" | "failed" | "timed_out" | "out_of_memory" | "skipped";
            /**
             * Format: double
             * @description If it had a process of its own
             */
            time_ms?: number;
        };
        TestResults: {
            /** Format: int64 */
            passed: number;
            results: components["schemas"]["TestResult"][];
        };
        TopUp: {
            /**
             * Format: int64
             * @description Negative to take some back
             */
            amount_microcredits: number;
            /** @description The account sees it in its ledger */
            note?: string;
        };
        URL: {
            /** Format: date-time */
            expires_at?: string;
            token?: string;
            /** @description With the token, if the sandbox requires one */
            url: string;
        };
        URLRequest: {
            /**
             * Format: int64
             * @description How long its token lasts: up to 30 days, and an hour if absent
             */
            expires_in_seconds?: number;
            /** Format: int64 */
            port: number;
        };
        Upload: {
            /** Format: int64 */
            bytes: number;
            path: string;
        };
        Usage: {
            /** Format: int64 */
            bytes: number;
            /** @description Relative to the data directory */
            dir: string;
            /** @description In a cluster, the host that has it */
            host_id?: string;
            /** @description Of the sandbox or snapshot. If several share the directory, of the oldest snapshot or sandbox */
            id?: string;
            kind: string;
            name?: string;
            /**
             * Format: int64
             * @description How many other items need its memory, which is freed only with the last
             */
            shared_with?: number;
        };
        UsageBucket: {
            /** Format: int64 */
            cost_microcredits: number;
            /** Format: double */
            memory_gib_seconds: number;
            /** Format: int64 */
            running_seconds: number;
            /**
             * Format: int64
             * @description Created or forked. The judge's are not counted, though their time is
             */
            sandboxes: number;
            /** Format: date-time */
            ts: string;
            /** Format: double */
            vcpu_seconds: number;
        };
        UsageReport: {
            /**
             * Format: int64
             * @description Present while billing is on
             */
            balance_microcredits?: number;
            /** @enum {string} */
            bucket: "hour" | "day";
            /** @description Oldest first, empty ones too */
            buckets: components["schemas"]["UsageBucket"][];
            by_shape: {
                [key: string]: components["schemas"]["Consumed"];
            };
            /**
             * Format: date-time
             * @description Rounded down to a whole bucket
             */
            from: string;
            /**
             * Format: date-time
             * @description Rounded up to one
             */
            to: string;
            total: components["schemas"]["Consumed"];
        };
        Verdict: {
            /**
             * Format: int64
             * @description Above 1 if system errors were retried
             */
            attempts: number;
            /** @description The exception's text, or what else went wrong */
            detail?: string;
            /** @description The exception's type, if one was raised */
            exception?: string;
            id?: string;
            /**
             * Format: int64
             * @description The program's position in the batch
             */
            index: number;
            /**
             * Format: int64
             * @description The most that it held at once, beyond what was loaded before the snapshot
             */
            memory_bytes: number;
            /** @enum {string} */
            outcome: "passed" | "failed" | "timed_out" | "out_of_memory" | "system_error";
            /** @description The end of its stdout and stderr */
            output?: string;
            /** @description For cases and suites */
            tests?: components["schemas"]["TestResults"];
            /**
             * Format: double
             * @description As the time limit counts it, over all its runs, without compiling
             */
            time_ms: number;
        };
        Verification: {
            /** Format: int64 */
            checked: number;
            problems: components["schemas"]["Problem"][];
        };
        Whoami: {
            stats: components["schemas"]["SandboxStats"];
            user_id: string;
        };
        Workspace: {
            /** @description /workspace if absent */
            dir?: string;
            /** @description Text by relative path */
            files?: {
                [key: string]: string;
            };
            /** @description A shell command, run there once as root with a network */
            setup?: string;
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export interface operations {
    health: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeHealth"];
                };
            };
        };
    };
    scrape: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/plain": string;
                };
            };
        };
    };
    ready: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeReadiness"];
                };
            };
        };
    };
    "get-account": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeAccount"];
                };
            };
        };
    };
    "list-accounts": {
        parameters: {
            query?: {
                /** @description Items in a page; a larger value than the route's maximum is lowered to it */
                limit?: number;
                offset?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopePageAccount"];
                };
            };
        };
    };
    "create-account": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["AccountRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeNewAccount"];
                };
            };
        };
    };
    "get-any-account": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The account's id */
                account: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeAccount"];
                };
            };
        };
    };
    "edit-account": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The account's id */
                account: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["AccountEdit"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeAccount"];
                };
            };
        };
    };
    "top-up": {
        parameters: {
            query?: never;
            header?: {
                /** @description Up to 255 printable ASCII characters. A repeat with the same key adds nothing */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description The account's id */
                account: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["TopUp"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeEntry"];
                };
            };
        };
    };
    "list-all-audit": {
        parameters: {
            query?: {
                /** @description Items in a part; 50 if absent, and at most 500 */
                limit?: number;
                /** @description The next of the part before */
                cursor?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeFeedAuditEvent"];
                };
            };
        };
    };
    "get-settings": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSettings"];
                };
            };
        };
    };
    "edit-settings": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["SettingsEdit"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSettings"];
                };
            };
        };
    };
    "list-audit": {
        parameters: {
            query?: {
                /** @description Items in a part; 50 if absent, and at most 500 */
                limit?: number;
                /** @description The next of the part before */
                cursor?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeFeedAuditEvent"];
                };
            };
        };
    };
    "list-disks": {
        parameters: {
            query?: {
                /** @description Items in a page; a larger value than the route's maximum is lowered to it */
                limit?: number;
                offset?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopePageDisk"];
                };
            };
        };
    };
    "create-disk": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["DiskRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDisk"];
                };
            };
        };
    };
    "get-disk": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Its id or its name */
                disk: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDisk"];
                };
            };
        };
    };
    "delete-disk": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Its id or its name */
                disk: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDiskDeleted"];
                };
            };
        };
    };
    "edit-disk": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Its id or its name */
                disk: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["DiskEdit"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDisk"];
                };
            };
        };
    };
    "list-egress-presets": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopePresets"];
                };
            };
        };
    };
    "list-hosts": {
        parameters: {
            query?: {
                /** @description Items in a page; a larger value than the route's maximum is lowered to it */
                limit?: number;
                offset?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopePageHost"];
                };
            };
        };
    };
    "remove-host": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The host's id */
                host: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeHost"];
                };
            };
        };
    };
    "drain-host": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The host's id */
                host: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Accepted */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeHost"];
                };
            };
        };
    };
    "undrain-host": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The host's id */
                host: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeHost"];
                };
            };
        };
    };
    "list-images": {
        parameters: {
            query?: {
                /** @description Items in a page; a larger value than the route's maximum is lowered to it */
                limit?: number;
                offset?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopePageImage"];
                };
            };
        };
    };
    "pull-image": {
        parameters: {
            query?: never;
            header?: {
                /** @description wait=N: answer 503 with the progress after N seconds of a first-use build, instead of 45 */
                Prefer?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["ImageRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeImage"];
                };
            };
        };
    };
    "delete-image": {
        parameters: {
            query: {
                /** @description As it was pulled, or is listed */
                name: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDone"];
                };
            };
        };
    };
    judge: {
        parameters: {
            query?: never;
            header?: {
                /** @description wait=N: answer 503 with the progress after N seconds of a first-use build, instead of 45 */
                Prefer?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["JudgeRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/x-ndjson": components["schemas"]["JudgeFrame"];
                };
            };
        };
    };
    "debug-program": {
        parameters: {
            query?: never;
            header?: {
                /** @description wait=N: answer 503 with the progress after N seconds of a first-use build, instead of 45 */
                Prefer?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["JudgeRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDebugSandbox"];
                };
            };
        };
    };
    "prepare-judge": {
        parameters: {
            query?: never;
            header?: {
                /** @description wait=N: answer 503 with the progress after N seconds of a first-use build, instead of 45 */
                Prefer?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["JudgeRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeJudgeStart"];
                };
            };
        };
    };
    "list-keys": {
        parameters: {
            query?: {
                /** @description Items in a page; a larger value than the route's maximum is lowered to it */
                limit?: number;
                offset?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopePageKey"];
                };
            };
        };
    };
    "create-key": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["KeyRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeNewKey"];
                };
            };
        };
    };
    "revoke-key": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The key's id */
                key: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeKey"];
                };
            };
        };
    };
    "get-metrics": {
        parameters: {
            query?: {
                /** @description A time in RFC 3339, or a date, which is UTC's */
                from?: string;
                /** @description Likewise, and not included; now if absent */
                to?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeMetrics"];
                };
            };
        };
    };
    "metrics-timeseries": {
        parameters: {
            query?: {
                /** @description A time in RFC 3339, or a date, which is UTC's */
                from?: string;
                /** @description Likewise, and not included; now if absent */
                to?: string;
                bucket?: "hour" | "day";
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeMetricsSeries"];
                };
            };
        };
    };
    "list-networks": {
        parameters: {
            query?: {
                /** @description Items in a page; a larger value than the route's maximum is lowered to it */
                limit?: number;
                offset?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopePageNetwork"];
                };
            };
        };
    };
    "create-network": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["NetworkRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeNetwork"];
                };
            };
        };
    };
    "get-network": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Its id or its name */
                network: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeNetwork"];
                };
            };
        };
    };
    "delete-network": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Its id or its name */
                network: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDone"];
                };
            };
        };
    };
    "get-prices": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopePrices"];
                };
            };
        };
    };
    "list-rootfs": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeRootfsCatalog"];
                };
            };
        };
    };
    "list-sandboxes": {
        parameters: {
            query?: {
                /** @description Items in a page; a larger value than the route's maximum is lowered to it */
                limit?: number;
                offset?: number;
                /** @description One status, or several with commas */
                status?: string[];
                name?: string;
                /** @description A JSON object; every pair must match */
                labels?: string;
                /** @description An id: the page begins after that sandbox. Unlike offset, it is quick at any depth */
                before?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopePageSandbox"];
                };
            };
        };
    };
    "create-sandbox": {
        parameters: {
            query?: never;
            header?: {
                /** @description wait=N: answer 503 with the progress after N seconds of a first-use build, instead of 45 */
                Prefer?: string;
                /** @description Up to 255 printable ASCII characters. Repeated with the same request, it gives the sandboxes that the first made */
                "Idempotency-Key"?: string;
            };
            path?: never;
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["CreateBody"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSandbox"];
                };
            };
        };
    };
    "find-sandbox": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                ip: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSandbox"];
                };
            };
        };
    };
    "get-sandbox": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSandbox"];
                };
            };
        };
    };
    "destroy-sandbox": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSandbox"];
                };
            };
        };
    };
    "edit-sandbox": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["EditBody"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSandbox"];
                };
            };
        };
    };
    "get-token": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeAccessToken"];
                };
            };
        };
    };
    "create-token": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeNewAccessToken"];
                };
            };
        };
    };
    "revoke-token": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeAccessToken"];
                };
            };
        };
    };
    "rotate-token": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeNewAccessToken"];
                };
            };
        };
    };
    "get-bandwidth": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeBandwidth"];
                };
            };
        };
    };
    "recharge-bandwidth": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["RechargeRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeBandwidth"];
                };
            };
        };
    };
    "run-code": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["CodeRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeCodeResult"];
                };
            };
        };
    };
    "reset-code": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDone"];
                };
            };
        };
    };
    "interrupt-code": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeInterrupted"];
                };
            };
        };
    };
    "list-attached-disks": {
        parameters: {
            query?: {
                /** @description Items in a page; a larger value than the route's maximum is lowered to it */
                limit?: number;
                offset?: number;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopePageAttachedDisk"];
                };
            };
        };
    };
    "attach-disk": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["DiskMount"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDiskAttached"];
                };
            };
        };
    };
    "detach-disk": {
        parameters: {
            query?: {
                /** @description Needed if the sandbox has the disk at several paths */
                mount_path?: string;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
                /** @description Its id or its name */
                disk: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDiskDetached"];
                };
            };
        };
    };
    "get-egress": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeEgress"];
                };
            };
        };
    };
    "set-egress": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["EgressRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeEgress"];
                };
            };
        };
    };
    "get-egress-log": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeEgressLog"];
                };
            };
        };
    };
    "clear-egress-log": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeEgressLog"];
                };
            };
        };
    };
    exec: {
        parameters: {
            query?: {
                /** @description The same as stream in the body */
                stream?: boolean;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["ExecBody"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeExecResponse"];
                    "application/x-ndjson": components["schemas"]["ExecFrame"];
                };
            };
        };
    };
    "exec-signal": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
                /** @description The X-Exec-Id header of the stream */
                exec_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["SignalRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDone"];
                };
            };
        };
    };
    "exec-stdin": {
        parameters: {
            query?: {
                /** @description Leave stdin open after this body */
                keep_open?: boolean;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
                /** @description The X-Exec-Id header of the stream */
                exec_id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/octet-stream": string;
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDone"];
                };
            };
        };
    };
    download: {
        parameters: {
            query: {
                /** @description An absolute path; with permissive, it may be relative to the image's WORKDIR */
                path: string;
                /** @description Follow symbolic links, clean the path, and allow ?, # and control characters in it */
                permissive?: boolean;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/octet-stream": string;
                };
            };
        };
    };
    upload: {
        parameters: {
            query: {
                /** @description An absolute path; with permissive, it may be relative to the image's WORKDIR */
                path: string;
                /** @description Follow symbolic links, clean the path, and allow ?, # and control characters in it */
                permissive?: boolean;
                /** @description Who owns what is created: a name or uid, optionally with :group; the image's USER, or root, if absent */
                user?: string;
                /** @description Octal; 0644 for a file and 0755 for a directory if absent */
                mode?: string;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/octet-stream": string;
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeUpload"];
                };
            };
        };
    };
    remove: {
        parameters: {
            query: {
                /** @description An absolute path; with permissive, it may be relative to the image's WORKDIR */
                path: string;
                /** @description Follow symbolic links, clean the path, and allow ?, # and control characters in it */
                permissive?: boolean;
                /** @description Remove a directory's contents too */
                recursive?: boolean;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDone"];
                };
            };
        };
    };
    "download-archive": {
        parameters: {
            query: {
                /** @description An absolute path; with permissive, it may be relative to the image's WORKDIR */
                path: string;
                /** @description Follow symbolic links, clean the path, and allow ?, # and control characters in it */
                permissive?: boolean;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/x-tar": string;
                };
            };
        };
    };
    "upload-archive": {
        parameters: {
            query: {
                /** @description An absolute path; with permissive, it may be relative to the image's WORKDIR */
                path: string;
                /** @description Follow symbolic links, clean the path, and allow ?, # and control characters in it */
                permissive?: boolean;
                /** @description Who owns what is created: a name or uid, optionally with :group; the image's USER, or root, if absent */
                user?: string;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/x-tar": string;
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeUpload"];
                };
            };
        };
    };
    "list-files": {
        parameters: {
            query: {
                /** @description An absolute path; with permissive, it may be relative to the image's WORKDIR */
                path: string;
                /** @description Follow symbolic links, clean the path, and allow ?, # and control characters in it */
                permissive?: boolean;
                /** @description Items in a page; a larger value than the route's maximum is lowered to it */
                limit?: number;
                offset?: number;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopePageFileInfo"];
                };
            };
        };
    };
    mkdir: {
        parameters: {
            query: {
                /** @description An absolute path; with permissive, it may be relative to the image's WORKDIR */
                path: string;
                /** @description Follow symbolic links, clean the path, and allow ?, # and control characters in it */
                permissive?: boolean;
                /** @description Who owns what is created: a name or uid, optionally with :group; the image's USER, or root, if absent */
                user?: string;
                /** @description Octal; 0644 for a file and 0755 for a directory if absent */
                mode?: string;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeFileInfo"];
                };
            };
        };
    };
    stat: {
        parameters: {
            query: {
                /** @description An absolute path; with permissive, it may be relative to the image's WORKDIR */
                path: string;
                /** @description Follow symbolic links, clean the path, and allow ?, # and control characters in it */
                permissive?: boolean;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeFileInfo"];
                };
            };
        };
    };
    "fork-sandbox": {
        parameters: {
            query?: never;
            header?: {
                /** @description wait=N: answer 503 with the progress after N seconds of a first-use build, instead of 45 */
                Prefer?: string;
                /** @description Up to 255 printable ASCII characters. Repeated with the same request, it gives the sandboxes that the first made */
                "Idempotency-Key"?: string;
            };
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["ForkBody"];
            };
        };
        responses: {
            /** @description Accepted */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeForked"];
                };
            };
        };
    };
    "fork-tree": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeForkTree"];
                };
            };
        };
    };
    "sandbox-logs": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeLogs"];
                };
            };
        };
    };
    "sandbox-metrics": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSandboxMetrics"];
                };
            };
        };
    };
    "sandbox-timeseries": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeLoadSeries"];
                };
            };
        };
    };
    "attach-network": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["NetworkRef"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDone"];
                };
            };
        };
    };
    "detach-network": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
                /** @description Its id or its name */
                network: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDone"];
                };
            };
        };
    };
    "pause-sandbox": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Accepted */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSandbox"];
                };
            };
        };
    };
    "list-processes": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeProcesses"];
                };
            };
        };
    };
    "start-process": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["ProcessBody"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeProcess"];
                };
            };
        };
    };
    "get-process": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
                process_id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeProcess"];
                };
            };
        };
    };
    "stop-process": {
        parameters: {
            query?: {
                /** @description Between SIGTERM and SIGKILL */
                grace_ms?: number;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
                process_id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeProcess"];
                };
            };
        };
    };
    "follow-process": {
        parameters: {
            query?: {
                /** @description The seq of the last output that you have */
                after?: number;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
                process_id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/x-ndjson": components["schemas"]["ProcessFrame"];
                };
            };
        };
    };
    "process-input": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
                process_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["ProcessInput"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeInputTaken"];
                };
            };
        };
    };
    "resize-process": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
                process_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["TerminalSize"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDone"];
                };
            };
        };
    };
    "signal-process": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
                process_id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["SignalRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDone"];
                };
            };
        };
    };
    "close-process-stdin": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
                process_id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDone"];
                };
            };
        };
    };
    "wait-for-process": {
        parameters: {
            query?: {
                /** @description tree waits for all that it started too */
                scope?: "leader" | "tree";
                /** @description Then the answer is 408; 30000 is the default and the most */
                timeout_ms?: number;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
                process_id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeProcess"];
                };
            };
        };
    };
    "resize-sandbox": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["ResizeRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSandbox"];
                };
            };
        };
    };
    "resume-sandbox": {
        parameters: {
            query?: never;
            header?: {
                /** @description wait=N: answer 503 with the progress after N seconds of a first-use build, instead of 45 */
                Prefer?: string;
            };
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["ResumeBody"];
            };
        };
        responses: {
            /** @description Accepted */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSandbox"];
                };
            };
        };
    };
    "rollback-sandbox": {
        parameters: {
            query?: never;
            header?: {
                /** @description wait=N: answer 503 with the progress after N seconds of a first-use build, instead of 45 */
                Prefer?: string;
            };
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["RollbackRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSandbox"];
                };
            };
        };
    };
    shell: {
        parameters: {
            query?: {
                /** @description The user's login shell if absent */
                cmd?: string;
                arg?: string[];
                /** @description Each as KEY=VALUE */
                env?: string[];
                cwd?: string;
                user?: string;
                rows?: number;
                cols?: number;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Switching Protocols */
            101: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
        };
    };
    "shell-ws": {
        parameters: {
            query?: {
                /** @description The user's login shell if absent */
                cmd?: string;
                arg?: string[];
                /** @description Each as KEY=VALUE */
                env?: string[];
                cwd?: string;
                user?: string;
                rows?: number;
                cols?: number;
                /** @description The API key, in place of its header */
                token?: string;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Switching Protocols */
            101: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
        };
    };
    "create-snapshot": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/json": components["schemas"]["SnapshotRequest"];
            };
        };
        responses: {
            /** @description Accepted */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSnapshot"];
                };
            };
        };
    };
    ssh: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Switching Protocols */
            101: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
        };
    };
    "add-ssh-keys": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["SSHKeys"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSSHKeyCount"];
                };
            };
        };
    };
    sync: {
        parameters: {
            query: {
                /** @description An absolute path; with permissive, it may be relative to the image's WORKDIR */
                path: string;
                /** @description Follow symbolic links, clean the path, and allow ?, # and control characters in it */
                permissive?: boolean;
                /** @description Who owns what is created: a name or uid, optionally with :group; the image's USER, or root, if absent */
                user?: string;
                /** @description Names the client's own view of the directory */
                tree: string;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/octet-stream": string;
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/octet-stream": string;
                };
            };
        };
    };
    "sandbox-timeline": {
        parameters: {
            query?: {
                /** @description Items in a part; 50 if absent, and at most 500 */
                limit?: number;
                /** @description The next of the part before */
                cursor?: string;
            };
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeFeedEvent"];
                };
            };
        };
    };
    tunnel: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
                port: number;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Switching Protocols */
            101: {
                headers: {
                    [name: string]: unknown;
                };
                content?: never;
            };
        };
    };
    "make-url": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The sandbox's id */
                id: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["URLRequest"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeURL"];
                };
            };
        };
    };
    "list-shapes": {
        parameters: {
            query?: {
                /** @description Items in a page; a larger value than the route's maximum is lowered to it */
                limit?: number;
                offset?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopePageShape"];
                };
            };
        };
    };
    "list-snapshots": {
        parameters: {
            query?: {
                /** @description Items in a page; a larger value than the route's maximum is lowered to it */
                limit?: number;
                offset?: number;
                /** @description Only those taken of this sandbox */
                sandbox_id?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopePageSnapshot"];
                };
            };
        };
    };
    "get-snapshot": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The snapshot's id or name */
                snapshot: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSnapshot"];
                };
            };
        };
    };
    "delete-snapshot": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description The snapshot's id or name */
                snapshot: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Accepted */
            202: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSnapshot"];
                };
            };
        };
    };
    system: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeSystemInfo"];
                };
            };
        };
    };
    "disk-usage": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDiskUsage"];
                };
            };
        };
    };
    verify: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeVerification"];
                };
            };
        };
    };
    "list-templates": {
        parameters: {
            query?: {
                /** @description Items in a page; a larger value than the route's maximum is lowered to it */
                limit?: number;
                offset?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopePageTemplate"];
                };
            };
        };
    };
    "create-template": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["TemplateBody"];
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeTemplate"];
                };
            };
        };
    };
    "get-template": {
        parameters: {
            query?: {
                /** @description dockerfile adds that */
                include?: string;
            };
            header?: never;
            path: {
                /** @description Its id, or its name, which means its newest build */
                template: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeTemplate"];
                };
            };
        };
    };
    "delete-template": {
        parameters: {
            query?: never;
            header?: never;
            path: {
                /** @description Its id, or its name, which means its newest build */
                template: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeDone"];
                };
            };
        };
    };
    "template-logs": {
        parameters: {
            query?: {
                /** @description Only this attempt's lines */
                attempt?: number;
                /** @description Answer in NDJSON, until the build ends */
                follow?: boolean;
            };
            header?: never;
            path: {
                /** @description Its id, or its name, which means its newest build */
                template: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/x-ndjson": components["schemas"]["TemplateLog"];
                    "text/plain": string;
                };
            };
        };
    };
    "upload-blob": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: {
            content: {
                "application/x-tar": string;
            };
        };
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeBlob"];
                };
            };
        };
    };
    "get-usage": {
        parameters: {
            query?: {
                /** @description A time in RFC 3339, or a date, which is UTC's */
                from?: string;
                /** @description Likewise, and not included; now if absent */
                to?: string;
                bucket?: "hour" | "day";
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeUsageReport"];
                };
            };
        };
    };
    "export-ledger": {
        parameters: {
            query?: {
                /** @description A time in RFC 3339, or a date, which is UTC's */
                from?: string;
                /** @description Likewise, and not included; now if absent */
                to?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/csv": string;
                };
            };
        };
    };
    "list-ledger": {
        parameters: {
            query?: {
                /** @description Items in a part; 50 if absent, and at most 500 */
                limit?: number;
                /** @description The next of the part before */
                cursor?: string;
                /** @description Only this sandbox's lines */
                sandbox_id?: string;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeFeedEntry"];
                };
            };
        };
    };
    whoami: {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description OK */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["EnvelopeWhoami"];
                };
            };
        };
    };
}
