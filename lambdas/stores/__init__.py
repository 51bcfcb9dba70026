"""DynamoDB, S3, SQS and RunPod, in the words of the pipeline."""
