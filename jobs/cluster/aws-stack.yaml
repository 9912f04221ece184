AWSTemplateFormatVersion: "2010-09-09"
Description: What raymt's cluster.yaml needs, once a region - a bucket, a firewall, two roles and a pinned image.

Parameters:
  SshFrom:
    Type: String
    Description: The addresses that may connect by SSH, such as 203.0.113.7/32.
    AllowedPattern: '\d+\.\d+\.\d+\.\d+/\d+'
  Image:
    Type: AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>
    Description: Looked up when the stack is deployed, so that machines started later all get the same image.
    Default: /aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
  Corpus:
    Type: String
    Description: A folder on S3 that the machines may read, as BUCKET/FOLDER/ or BUCKET/. None if empty.
    Default: ""
    AllowedPattern: '([a-z0-9.-]+/([^*?]+/)?)?'
    ConstraintDescription: must be BUCKET/FOLDER/ or BUCKET/, with the last slash and without s3://

Conditions:
  HasCorpus: !Not [!Equals [!Ref Corpus, ""]]

Resources:
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      LifecycleConfiguration:
        Rules:  # A machine that is lost during a checkpoint leaves parts that are invisible, but billed.
          - {Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}

  PinnedImage:
    Type: AWS::SSM::Parameter
    Properties: {Name: /raymt/image, Type: String, DataType: "aws:ec2:image", Value: !Ref Image}

  # Ray adds no rule to a group that has some. A group of Ray's own making would open SSH to everyone.
  Firewall:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupName: raymt
      GroupDescription: SSH from outside, everything between the machines of the cluster
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: !Ref SshFrom}
  BetweenMachines:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !GetAtt Firewall.GroupId
      SourceSecurityGroupId: !GetAtt Firewall.GroupId
      IpProtocol: "-1"

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: runs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["s3:ListBucket"]
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
                Resource: !Sub "${Bucket.Arn}/runs/*"
  WorkerProfile:
    Type: AWS::IAM::InstanceProfile
    # IAM's names hold in all regions, so each region's stack needs its own.
    Properties: {InstanceProfileName: !Sub "raymt-worker-${AWS::Region}", Roles: [!Ref WorkerRole]}

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: storage-and-workers
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["s3:ListBucket"]
                Resource: !GetAtt Bucket.Arn
              - Effect: Allow
                Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]
                Resource: !Sub "${Bucket.Arn}/*"
              - Effect: Allow
                Action: ["ec2:DescribeInstances", "ec2:DescribeInstanceTypes"]
                Resource: "*"
              - Sid: LaunchIntoThisClusterOnly
                Effect: Allow
                Action: ["ec2:RunInstances"]
                Resource: !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*"
                Condition: {StringEquals: {"aws:RequestTag/ray-cluster-name": raymt}}
              - Sid: WhatALaunchUses
                Effect: Allow
                Action: ["ec2:RunInstances"]
                Resource:
                  - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}::image/*"
                  - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:key-pair/*"
                  - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:network-interface/*"
                  - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:security-group/${Firewall.GroupId}"
                  - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:spot-instances-request/*"
                  - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:subnet/*"
                  - !Sub "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*"
              - Sid: TagAtLaunch
                Effect: Allow
                Action: ["ec2:CreateTags"]
                Resource: "*"
                Condition: {StringEquals: {"ec2:CreateAction": RunInstances}}
              - Sid: ManageThisClusterOnly
                Effect: Allow
                Action: ["ec2:CreateTags", "ec2:TerminateInstances"]
                Resource: "*"
                Condition: {StringEquals: {"aws:ResourceTag/ray-cluster-name": raymt}}
              - Effect: Allow
                Action: ["iam:PassRole"]
                Resource: !GetAtt WorkerRole.Arn
              - Effect: Allow
                Action: ["ssm:GetParameters"]
                Resource: !Sub "arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/raymt/image"
              - Sid: FirstSpotRequestOfAnAccount
                Effect: Allow
                Action: ["iam:CreateServiceLinkedRole"]
                Resource: "*"
                Condition: {StringEquals: {"iam:AWSServiceName": spot.amazonaws.com}}
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: !Sub "raymt-head-${AWS::Region}", Roles: [!Ref HeadRole]}

  ReadCorpus:
    Type: AWS::IAM::Policy
    Condition: HasCorpus
    Properties:
      PolicyName: corpus
      Roles: [!Ref HeadRole, !Ref WorkerRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3:GetObject"]
            Resource: !Sub "arn:${AWS::Partition}:s3:::${Corpus}*"
          - Effect: Allow  # Without it, S3 answers "access denied" for a file that does not exist.
            Action: ["s3:ListBucket"]
            Resource: !Join ["", ["arn:", !Ref "AWS::Partition", ":s3:::", !Select [0, !Split ["/", !Ref Corpus]]]]

Outputs:
  Storage:
    Description: RAYMT_STORAGE for cluster.yaml
    Value: !Sub "s3://${Bucket}"
