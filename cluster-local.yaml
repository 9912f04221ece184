# `ray up cluster-local.yaml`: a cluster of your own Linux machines, whose head serves MLflow.
# docs/cluster.md says what the machines need. Run from the repository's root, after editing the lines marked EDIT.

cluster_name: raymt-local
auth_mode: token

provider:
  type: local
  head_ip: EDIT
  worker_ips: [EDIT]

auth:
  ssh_user: EDIT
  ssh_private_key: ~/.ssh/raymt  # Ray copies this key to the head, so make one for the cluster alone.

# For the machines' own services and packages. A job brings its own copy of the code.
file_mounts:
  ~/.raymt/source/jobs: jobs
  ~/.raymt/source/model: model
  ~/.raymt/source/pipeline: pipeline
  ~/.raymt/source/raymt.py: raymt.py
  ~/.raymt/source/pyproject.toml: pyproject.toml
  ~/.raymt/source/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  - |
    cat > ~/.raymt/settings.sh <<'END'
    export RAYMT_STORAGE=EDIT  # s3://BUCKET, or a folder that every machine mounts at the same path.
    # export AWS_ENDPOINT_URL=http://HOST:8333  # For an S3 server of your own.
    # export RAYMT_VENV=/path/to/venv  # Use this environment, and install nothing.
    END
  - bash ~/.raymt/source/jobs/cluster/install.sh

head_start_ray_commands:
  - ray stop
  - cd ~/.raymt/source && python -m jobs.cluster.tracking start "$RAYMT_STORAGE"
  # Under the `local` provider, version 2 of Ray's autoscaler never starts the workers.
  - >-
    RAY_enable_autoscaler_v2=0
    on_this_node ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - on_this_node ray start --address="$RAY_HEAD_IP:6379"
