#!/usr/bin/env bash
# Starts Ray on a Slurm job's nodes, and runs `raymt run` there. docs/slurm.md is the manual.
#
#   sbatch --nodes=2 --gpus-per-node=4 --cpus-per-task=32 --mem=200G --time=4:00:00 slurm.sbatch RECIPE [KEY=VALUE ...]
#
# `ray symmetric-run` is not used: it ends with `ray stop`, which would end the same user's other jobs on these nodes.

#SBATCH --job-name=raymt
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

set -euo pipefail

fail() {
    echo "Error: $*" >&2
    exit 1
}

# start_ray PEER OPTION...: on this node, with what Slurm gave it, at the address from which it reaches PEER.
start_ray() {
    local route cpus=$SLURM_CPUS_ON_NODE gpus=${SLURM_GPUS_ON_NODE:-0}
    local megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * cpus + ${SLURM_MEM_PER_GPU:-0} * gpus))}
    route=$(PATH=$PATH:/usr/sbin ip -oneline route get "$1")
    shift
    [[ $route =~ dev\ ([^ ]+).*\ src\ ([^ ]+) ]] || fail "$SLURMD_NODENAME has no address on the route $route"
    export GLOO_SOCKET_IFNAME=${GLOO_SOCKET_IFNAME:-${BASH_REMATCH[1]}}  # The host name may mean 127.0.1.1.
    set -- "$@" --node-ip-address="${BASH_REMATCH[2]}" --num-cpus="$cpus" --num-gpus="$gpus"
    ((megabytes == 0)) || set -- "$@" --memory=$((megabytes * 2 ** 20))

    scratch=$(mktemp -d /tmp/raymt-XXXXXX)  # Short, since Ray's sockets live in it.
    # Unless its home holds this file, Ray asks three clouds' metadata services where it is. The rest is linked.
    mkdir "$scratch/home"
    echo "cluster_name: slurm" >"$scratch/home/ray_bootstrap_config.yaml"
    find "$HOME/" -mindepth 1 -maxdepth 1 ! -name ray_bootstrap_config.yaml -exec ln -st "$scratch/home" {} + || true

    # Slurm may send SIGTERM to every process at once, and Ray must last until the checkpoint is saved.
    local block_sigterm='import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
os.execvp(sys.argv[1], sys.argv[1:])'
    ulimit -n "$(ulimit -Hn)"
    python3 -c "$block_sigterm" env HOME="$scratch/home" ray start --block "$@" --temp-dir="$scratch" \
        --object-store-memory=$((200 * 2 ** 20)) \
        --min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0 >/dev/null &
    ray=$!
    disown
    until [[ -s $scratch/ray_current_cluster ]]; do
        kill -0 "$ray" 2>/dev/null || fail "Ray did not start on $SLURMD_NODENAME."
        sleep 1
    done
}

stop_ray() {
    [[ -z ${ray:-} ]] || kill -KILL "$ray" 2>/dev/null || true  # Its children die with it.
    [[ -z ${scratch:-} ]] || rm -rf "$scratch" || true
}

# serve_node HEAD: each node joins Ray, says so, and stays until this script sends a line.
serve_node() {
    trap '' TERM
    trap 'stop_ray; echo left' EXIT
    [[ $SLURMD_NODENAME == "$1" ]] || start_ray "${RAY_ADDRESS%:*}" --address="$RAY_ADDRESS"
    echo joined
    read -r || true
}

# Asks the run for a checkpoint, once: at a second signal it would stop without one.
stop_run() {
    [[ -n $run ]] || exit 143
    $stopping || kill -TERM "$run" 2>/dev/null || true
    stopping=true
}

finish() {
    local status=$?
    if [[ -n ${COPROC_PID:-} ]]; then
        echo >&"${COPROC[1]}"
        wait "$COPROC_PID" || true
    fi
    stop_ray
    if $out_of_time && ((status == 143)); then
        ((${SLURM_RESTART_COUNT:-0} < ${RAYMT_MAX_REQUEUES:-50})) ||
            fail "The job has used up its requeues (RAYMT_MAX_REQUEUES). Submit it again, with a longer --time."
        echo "Requeueing, since the time limit is near."
        scontrol requeue "$SLURM_JOB_ID"
    fi
}

[[ -n ${SLURMD_NODENAME:-} && $# -gt 0 ]] || fail "Usage: sbatch [OPTION ...] slurm.sbatch RECIPE [KEY=VALUE ...]"
command -v raymt >/dev/null || fail "raymt is not on the PATH. Activate its environment, then submit again."
[[ " $* " != *" --overwrite "* ]] ||
    fail "With --overwrite, a requeued job would discard its own work. Delete its folder, or choose another --out."
if [[ -z ${MLFLOW_TRACKING_URI:-} && $(findmnt -no OPTIONS -T .) =~ nolock|localflock|local_lock=(all|posix) ]]; then
    fail "Locks in $PWD hold on one node only, so two jobs could damage its mlflow.db." \
        "Set MLFLOW_TRACKING_URI to a server, or to sqlite:///FILE with a file for this job alone."
fi

ray='' scratch='' run='' stopping=false out_of_time=false
trap 'out_of_time=true; stop_run' USR1
trap 'out_of_time=false; stop_run' TERM  # Cancelled, preempted or requeued: Slurm decides whether the job comes back.
trap finish EXIT

RAY_AUTH_TOKEN=$(python3 -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled MLFLOW_DISABLE_TELEMETRY=true
export RAY_worker_niceness=0  # Ray's 15 would put training behind every other process.
export TRITON_HOME=${TRITON_HOME:-$HOME} XDG_CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache}  # To outlast Ray's own home.
export RAY_memory_monitor_refresh_ms=0  # It would kill our workers when other jobs fill the node.
unset OMP_NUM_THREADS  # Many sites set 1, which would hold every worker to one thread.
unset RAY_ADDRESS

echo "Starting Ray on $SLURM_JOB_NODELIST."
if ((SLURM_JOB_NUM_NODES > 1)); then
    neighbour=$(scontrol show hostnames | grep -vxF "$SLURMD_NODENAME" | tail -n 1)
    neighbour=$(sinfo --noheader --all --Node --nodes="$neighbour" --format=%o | tail -n 1)
    peer=$(getent ahostsv4 "$neighbour" | awk 'NR == 1 {print $1}') || fail "Cannot find the address of $neighbour."
else
    peer=127.0.0.1
    export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 NCCL_SOCKET_IFNAME=lo  # Keeps Ray on loopback, on Linux too.
fi
# Ray's server for remote clients can neither be left out nor choose its own port.
free_port=$(python3 -c 'import socket; print(socket.create_server(("", 0)).getsockname()[1])')
sites_interface=${GLOO_SOCKET_IFNAME:-}
start_ray "$peer" --head --port=0 --ray-client-server-port="$free_port" --include-dashboard=false --no-monitor
RAY_ADDRESS=$(<"$scratch/ray_current_cluster")
export RAY_ADDRESS

coproc {
    GLOO_SOCKET_IFNAME=$sites_interface exec srun --ntasks="$SLURM_JOB_NUM_NODES" --whole --cpu-bind=none \
        --export=ALL --input=all --kill-on-bad-exit=0 \
        bash -euc "$(declare -f fail start_ray stop_ray serve_node); serve_node $SLURMD_NODENAME"
}
for _ in $(seq "$SLURM_JOB_NUM_NODES"); do
    read -r -u "${COPROC[0]}" answer || answer=left
    [[ $answer == joined ]] || fail "Not every node joined Ray."
done

OMP_NUM_THREADS=$SLURM_CPUS_ON_NODE raymt run "$@" &
run=$!
while kill -0 "$run" 2>/dev/null; do wait "$run" || true; done  # A signal ends `wait` early.
wait "$run"
