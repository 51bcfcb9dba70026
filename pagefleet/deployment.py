"""The names that the stack and its Lambdas must agree on: key prefixes, indexes and time limits."""

# In the documents bucket, which is the user's.
INBOX = "inbox/"
INBOX_RESULTS = "results/"
JOB_RESULTS = "jobs/"

# In the work bucket, where every key is generated.
UPLOADS = "uploads/"
PAGES = "pages/"
READINGS = "readings/"

BY_OWNER_INDEX = "by_owner"
IN_FLIGHT_INDEX = "in_flight"

# Each function's timeout. A lease lasts as long, so it cannot run out under a holder that still runs.
TIMEOUT_SECONDS = {"api": 29, "ingest": 60, "split": 900, "dispatch": 60, "collect": 60, "assemble": 900, "sweep": 55}

# How often a message is delivered before it becomes a dead letter.
MOST_DELIVERIES = 10
