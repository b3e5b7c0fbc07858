# shellcheck shell=bash
# In a machine where Mayfly is installed beneath $1: what a member of its group can do, and what others cannot.

examples=$1/share/mayfly/examples
useradd --create-home --groups mayfly ann
useradd --create-home bob
as() { runuser --login "$1" --command "$2"; }

refuses "no daemon is running" as ann 'mayfly run true'
mayfly serve 2>/root/log &
trap 'mayfly stop' EXIT
for _ in $(seq 600); do as ann 'mayfly whoami' &>/dev/null && break || sleep 0.1; done

says "12: 6 passed, 5 failed, 1 timed out" as ann "mayfly eval $examples/eval/samples.jsonl --problems $examples/eval/problems.jsonl --out results.jsonl"
scored /home/ann/results.jsonl
says -cloud-amd64 as ann 'mayfly run uname -r'
says "no sudo" as ann 'mayfly doctor'
says FAILED as ann "cp -r $examples/try . && cd try && ! mayfly try -- python3 -m unittest"
as ann 'mayfly sandbox create --name work'
says 42 as ann 'echo "echo \$((6 * 7))" | mayfly sandbox shell work -- sh'
says durations.py as ann 'mayfly sandbox sync work try /srv/try && mayfly sandbox exec work -- ls /srv/try'
as ann 'mayfly sandbox rm work'
cat >/home/ann/session <<'END'
coproc mayfly mcp
echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}' >&"${COPROC[1]}"
read -r <&"${COPROC[0]}"
echo '{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"create_sandbox","arguments":{}}}' >&"${COPROC[1]}"
read -r answer <&"${COPROC[0]}"
echo "$answer"
eval "exec ${COPROC[1]}>&-"
wait
END
says running as ann 'bash session'

refuses "Permission denied" as ann 'ls /var/lib/mayfly'
for name in admin.key secret.key mayfly.db snapshots/; do
	refuses "Permission denied" as ann "cat /var/lib/mayfly/$name"
done
refuses "sudo usermod -aG mayfly bob" as bob 'mayfly run true'
usermod -aG mayfly bob
refuses "log in again" setpriv --reuid bob --regid bob --clear-groups mayfly whoami
says admin as bob 'mayfly whoami'
