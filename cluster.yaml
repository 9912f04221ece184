# `ray up cluster.yaml`: an AWS cluster of one CPU head, which serves MLflow, from 0 to 128 spot vCPUs for preparing
# data, and from 0 to 8 spot GPUs.
# Deploy jobs/cluster/aws-stack.yaml first; docs/cluster.md has every step. Run from the repository's root.
# There are three values to edit, all marked EDIT.

cluster_name: raymt  # The stack's roles allow instances of this name only.
auth_mode: token
max_workers: 6
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2  # EDIT: the stack's region.
  availability_zone: us-west-2a  # EDIT: one zone. Between zones, AWS would bill every gigabyte of gradients.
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
      IamInstanceProfile: {Name: raymt-head}
  cpu:
    min_workers: 0
    max_workers: 4
    resources: {}
    node_config:
      <<: *machine
      InstanceType: c6i.8xlarge  # 32 vCPUs.
      IamInstanceProfile: {Name: raymt-worker}
      InstanceMarketOptions: {MarketType: spot}
  gpu:
    min_workers: 0
    max_workers: 2
    resources: {}
    node_config:
      <<: *machine
      InstanceType: g5.12xlarge  # 4 A10G GPUs.
      IamInstanceProfile: {Name: raymt-worker}
      InstanceMarketOptions: {MarketType: spot}  # Delete this line for on-demand machines.

# For the machines' own services and packages. A job brings its own copy of the code.
file_mounts:
  ~/.raymt/source/jobs: jobs
  ~/.raymt/source/model: model
  ~/.raymt/source/pipeline: pipeline
  ~/.raymt/source/raymt.py: raymt.py
  ~/.raymt/source/pyproject.toml: pyproject.toml
  ~/.raymt/source/constraints.txt: constraints.txt
  ~/.raymt/source/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  - |
    cat > ~/.raymt/settings.sh <<'END'
    export RAYMT_STORAGE=s3://EDIT  # The stack's Storage output.
    END
  - bash ~/.raymt/source/jobs/cluster/install.sh
head_setup_commands: []  # Ray's default would install an unpinned boto3.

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
