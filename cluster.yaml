# `ray up cluster.yaml`: an AWS cluster of one CPU head, which serves MLflow, from 0 to 128 spot vCPUs for preparing
# data, and one spot machine with 4 GPUs while there is work for it.
# Deploy jobs/cluster/aws-stack.yaml first; docs/cluster.md has every step. Run from the repository's root.
# The lines to edit are marked EDIT: the stack's region, three times, and its bucket.

cluster_name: raymt  # The stack's roles allow instances of this name only.
auth_mode: token
max_workers: 6
idle_timeout_minutes: 5

provider:
  type: external
  module: jobs.ray.internals.aws.FallbackProvider  # Ray's `aws`, with the fallbacks below.
  region: us-west-2  # EDIT: the stack's region.
  # Every zone is tried. Name one before you train on several machines: between zones, AWS bills the gradients.
  # availability_zone: us-west-2a
  fallbacks:  # Tried in order when no zone has the type. Each needs as many GPUs and vCPUs, and as much memory.
    g5.12xlarge: [g6.12xlarge]  # 4 L4 GPUs.
    c6i.8xlarge: [c6a.8xlarge]
  cache_stopped_nodes: false  # Terminate, so that no disk is left to pay for.
  security_group: {GroupName: raymt}  # From the stack: SSH from your address, and nothing else.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {}  # Ray fills these in from the instance type.
    node_config:
      <<: &machine
        ImageId: resolve:ssm:/raymt/image  # The Deep Learning Base AMI that the stack pinned.
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
      InstanceType: m6i.2xlarge
      IamInstanceProfile: {Name: raymt-head-us-west-2}  # EDIT: it ends with the region.
  cpu:
    min_workers: 0
    max_workers: 4
    resources: {}
    node_config:
      <<: *machine
      InstanceType: c6i.8xlarge  # 32 vCPUs.
      IamInstanceProfile: &worker {Name: raymt-worker-us-west-2}  # EDIT: it ends with the region.
      InstanceMarketOptions: {MarketType: spot}
  gpu:
    min_workers: 0
    max_workers: 1  # A second one would spend its gain on the network. For more speed, take a faster type.
    resources: {}
    node_config:
      <<: *machine
      InstanceType: g5.12xlarge  # 4 A10G GPUs. p5.4xlarge has one H100.
      IamInstanceProfile: *worker
      InstanceMarketOptions: {MarketType: spot}  # Delete this line for on-demand machines.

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
    export RAYMT_STORAGE=s3://EDIT  # The stack's Storage output.
    END
  - bash ~/.raymt/source/jobs/cluster/install.sh

head_start_ray_commands:
  - ray stop
  - cd ~/.raymt/source && python -m jobs.cluster.tracking start "$RAYMT_STORAGE"
  - on_this_node ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - on_this_node ray start --address="$RAY_HEAD_IP:6379"
  - >-
    cd ~/.raymt/source && nohup setsid --fork flock --nonblock ~/.raymt/spot.lock
    python -m jobs.cluster.spot --ray-address "$RAY_HEAD_IP:6379" --metadata-url http://169.254.169.254
    </dev/null >>~/.raymt/spot.log 2>&1

# Ray has no defaults for an external provider.
initialization_commands: []
head_setup_commands: []
worker_setup_commands: []
cluster_synced_files: []
file_mounts_sync_continuously: false
rsync_filter: []
docker: {}
upscaling_speed: 1.0
