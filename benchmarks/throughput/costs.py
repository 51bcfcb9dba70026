"""What everything costs in the model, in seconds. Nothing is timed during a run, so every machine prints the same."""

# Assumed, since nothing here has crossed a network.
CALL_SECONDS = {"dynamodb": 0.005, "sqs": 0.01, "secretsmanager": 0.02, "events": 0.02, "s3": 0.03, "runpod": 0.1}
TRANSACTION_SECONDS = 0.015
QUERY_SECONDS_A_MB = 0.05
S3_EVENT_SECONDS = 1.0
"""From a write to its message in SQS."""
INVOKE_SECONDS = 0.03
"""An event source mapping's receive, and Lambda's own time to start the handler."""
WORKER_TRANSFER_SECONDS = 0.2
"""A worker's download of a page, and its upload of the result."""

# DynamoDB's documented limits for one partition key, of the table or of an index, in units a second.
WRITE_UNITS, READ_UNITS = 1000, 3000

# CPU times, as `--check` measured them on an AMD EPYC. A call's is botocore's or httpx's, without TLS.
CALL_CPU = {"dynamodb": 0.0023, "sqs": 0.0023, "secretsmanager": 0.0023, "events": 0.0024, "s3": 0.0031}
CALL_CPU["runpod"] = 0.0017
ENTRY_CPU = 0.0002
"""More, for each item or message after the first in a request or its answer."""
PRESIGN_CPU = 0.00075
OWN_CPU_A_CALL = 0.0005
"""The handlers' own work, such as validation and logging, spread over their calls."""
PAGE_CPU = {"collect": 0.0005, "assemble": 0.002}
"""For each page result that is loaded. Assemble also exports it."""
OPEN_CPU, COPY_CPU = 0.005, 0.009
"""To open a scanned PDF in the sandbox, and to copy one page out."""

PAGES_A_SECOND = 5.35
"""One GPU, as Datalab reports it for surya. It is the highest report, and so the hardest to keep up with."""
