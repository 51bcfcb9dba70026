"""The Lambda entry points. Each parses its event, calls the pipeline, and answers."""

from pagefleet.http import keep_secrets_out_of_logs

keep_secrets_out_of_logs()
