"""Uses AWS as a deployment script would. The first argument names the part to run."""
import io
import sys

import boto3
from boto3.s3.transfer import TransferConfig

session = boto3.Session("made-up-id", "made-up-key", region_name="eu-west-1")


def client(service):
    return session.client(service, endpoint_url=f"https://{service}.aws.test")


def put_object():
    # With a checksum, the body is sent as aws-chunked.
    reply = client("s3").put_object(Bucket="logs", Key="a.txt", Body=b"hello", ChecksumAlgorithm="CRC32")
    assert reply["ETag"] == '"5d41402abc4b2a76b9719d911017c592"', reply


def tidy_bucket():
    s3 = client("s3")
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket="logs", Prefix=""):
        assert page["KeyCount"] == 0
    s3.download_fileobj("logs", "a.txt", io.BytesIO())
    s3.upload_fileobj(io.BytesIO(b"big"), "logs", "b", Config=TransferConfig(multipart_threshold=1))
    s3.copy_object(Bucket="logs", Key="c", CopySource="logs/b")
    s3.delete_objects(Bucket="logs", Delete={"Objects": [{"Key": "b"}]})
    s3.delete_bucket(Bucket="logs")


def start_machine():
    ec2 = client("ec2")
    if not ec2.describe_instances()["Reservations"]:
        assert ec2.run_instances(ImageId="ami-1", MinCount=1, MaxCount=1)["Instances"] == []


def send_and_purge():
    sqs, queue = client("sqs"), "https://sqs.aws.test/1/jobs"
    assert sqs.send_message(QueueUrl=queue, MessageBody="hello")["MessageId"]
    sqs.purge_queue(QueueUrl=queue)


def other_styles():
    assert client("dynamodb").scan(TableName="users")["Items"] == []
    assert client("iam").list_users()["Users"] == []
    client("cloudwatch").delete_alarms(AlarmNames=["a"])
    client("route53").delete_hosted_zone(Id="Z1")
    client("lambda").delete_function(FunctionName="f")


globals()[sys.argv[1]]()
print("went on")
