# `kubectl apply -f jobs/cluster/rayjob.yaml`: one run under KubeRay, on a cluster that lasts as long as it does.
# docs/kubernetes.md has every step. There are three values to edit, all marked EDIT.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raymt
spec:
  # With `cuda`, a run that can get no GPU fails, and does not train on the head's cores.
  entrypoint: python -m jobs run wmt14-en-de-base train.device=cuda
  backoffLimit: 3  # Each retry gets a new cluster, and resumes from the last checkpoint.
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}  # The operator makes the token, and keeps it in a Secret.
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}

    headGroupSpec:  # Runs the driver, and prepares the data.
      rayStartParams: {}
      template:
        spec:
          <<: &pod
            terminationGracePeriodSeconds: 120
            securityContext: {runAsNonRoot: true, fsGroup: 1000}
            volumes:
              - {name: shared-memory, emptyDir: {medium: Memory}}  # For NCCL and Ray's object store.
          containers:
            - name: ray-head
              <<: &container
                image: EDIT  # Built from jobs/cluster/Dockerfile.
                env:
                  - {name: RAYMT_RUNS, value: "s3://EDIT/runs"}  # Or a folder of a volume that every pod mounts.
                  - {name: MLFLOW_TRACKING_URI, value: "http://EDIT:5000"}  # Your team's server.
                  # A pod that is ended drains its node for this long, and the workers save a checkpoint.
                  - {name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S, value: "100"}
                  - {name: RAY_JOB_STOP_WAIT_TIME_S, value: "300"}  # Ray's 3 s would cut the last checkpoint short.
                  - {name: RAY_worker_niceness, value: "0"}  # Ray's 15 would put training behind every other process.
                  - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                  - {name: RAY_USAGE_STATS_REPORT_URL, value: disabled}
                  - {name: MLFLOW_DISABLE_TELEMETRY, value: "true"}
                envFrom:
                  - secretRef: {name: raymt, optional: true}  # Credentials for S3 and MLflow.
                volumeMounts:
                  - {name: shared-memory, mountPath: /dev/shm}
              resources:
                limits: {cpu: 8, memory: 32Gi}
              lifecycle:
                preStop:
                  exec:
                    command: [python, -m, jobs.cluster.head_ending]

    workerGroupSpecs:
      - groupName: gpu  # Starts when training does.
        replicas: 0
        minReplicas: 0
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            <<: *pod
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                <<: *container
                resources:  # All the GPUs of a node belong in one pod, where they need no network to reach each other.
                  limits: {nvidia.com/gpu: 1, cpu: 6, memory: 24Gi}
