"""The entry point of each Lambda function. This module loads no CDK, so the local stack can import it."""

# A key is part of the function's logical id, so it must stay the same when the module moves.
HANDLERS = {
    "api": "lambdas.functions.api.handler",
    "mistral": "lambdas.functions.mistral.handler",
    "split": "lambdas.functions.split.handler",
    "dispatch": "lambdas.functions.dispatch.handler",
    "collect": "lambdas.functions.collect.handler",
    "assemble": "lambdas.functions.assemble.handler",
    "sweep": "lambdas.functions.sweep.handler",
    "webhooks": "lambdas.functions.webhooks.handler",
    "endpoints": "lambdas.functions.runpod_endpoint.handler",
}
