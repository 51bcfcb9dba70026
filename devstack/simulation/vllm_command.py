"""A fake `vllm` program: `FOLDER BEHAVIOUR ARGUMENT...`. It records each start in FOLDER/starts."""

import json
import os
import sys
import time
from pathlib import Path

from devstack.samples.replies import div
from devstack.simulation.vllm import FakeVllm, Say, Seen

folder, behaviour, *arguments = sys.argv[1:]
flags = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
with Path(folder, "starts").open("a") as starts:
    print(json.dumps({"pid": os.getpid(), "arguments": arguments, "environment": sorted(os.environ)}), file=starts)

print("INFO Loading weights", flush=True)
if behaviour == "crash":
    print("torch.OutOfMemoryError: CUDA out of memory", flush=True)
    sys.exit("RuntimeError: Engine core initialization failed")
if behaviour == "hang":
    time.sleep(600)


def script(_seen: Seen) -> Say:
    if behaviour == "die-once" and len(Path(folder, "starts").read_text().splitlines()) == 1:
        os._exit(9)
    if behaviour == "kill-engine":
        server.engine_is_dead = True
        print("(EngineCore pid=2) torch.AcceleratorError: CUDA error: an illegal memory access", flush=True)
    return Say(div("<p>La città è qui</p>", "0 0 1000 1000"))


with FakeVllm(
    script,
    context_length=int(flags["--max-model-len"]),
    port=int(flags["--port"]),
    bad_tokenizer=behaviour == "damage",
    api_key=os.environ.get("VLLM_API_KEY"),
    version="0.1.0+cpu" if behaviour == "old" else FakeVllm.version,
) as server:
    time.sleep(600)
