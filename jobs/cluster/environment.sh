# Sourced by ~/.bashrc on every machine of a cluster. Ray is started from such a shell, so jobs inherit all of this.

. ~/.raymt/settings.sh  # Written by the first setup command of the cluster's config.

export PATH="${RAYMT_VENV:-$HOME/.raymt/venv}/bin:$PATH"

# A job's own folder is temporary, so its results go to the storage. Drivers run on the head, beside MLflow.
export RAYMT_RUNS="${RAYMT_STORAGE%/}/runs"
export MLFLOW_TRACKING_URI=http://127.0.0.1:5000

export RAY_JOB_STOP_WAIT_TIME_S=300  # `ray job stop` would kill a job after 3 s, in the middle of its last checkpoint.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled MLFLOW_DISABLE_TELEMETRY=true

export RAY_worker_niceness=0  # Ray's 15 would put training behind every other process.

# AWS's image lists its own CUDA, which would be loaded in front of the one that PyTorch brings. Its EFA libraries stay.
if [ -n "${LD_LIBRARY_PATH:-}" ]; then
    LD_LIBRARY_PATH="$(echo "$LD_LIBRARY_PATH" | tr : '\n' | grep -v '^/usr/local/cuda' | paste -s -d : -)"
fi

# The address at which the launcher reached this machine is one that the other machines can reach too. Left alone,
# Gloo would listen where the host name points, which on Debian and Ubuntu is 127.0.1.1, and NCCL might pick a
# bridge or a VPN. Its leading = asks for exactly that name.
if [ -n "${SSH_CONNECTION:-}" ]; then
    RAYMT_NODE_IP="$(echo "$SSH_CONNECTION" | cut -d' ' -f3)"
    export GLOO_SOCKET_IFNAME="${GLOO_SOCKET_IFNAME:-$(ip -o address show to "$RAYMT_NODE_IP" | cut -d' ' -f2)}"
    export NCCL_SOCKET_IFNAME="${NCCL_SOCKET_IFNAME:-=$GLOO_SOCKET_IFNAME}"
fi

# Stands in front of `ray start`. The launcher exports OMP_NUM_THREADS=1, which would hold every worker to one thread.
on_this_node() {
    ulimit -n "$(ulimit -Hn)"
    env -u OMP_NUM_THREADS -u PYTHONWARNINGS "$@" --node-ip-address="$RAYMT_NODE_IP"
}
