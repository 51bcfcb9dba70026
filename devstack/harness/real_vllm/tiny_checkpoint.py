"""Writes a tiny checkpoint that gives a fixed reply to each prompt. Run it with the Python of vLLM's environment.

    python tiny_checkpoint.py FOLDER [PIECE...] < REPLIES.json      The JSON maps each prompt to its reply.

Each PIECE becomes one token. With pieces there is no draft head, as in surya 2.5.

It has surya's architecture, a token for each character, and a draft head. Its weights are constructed, not trained:
each attention head copies the token at one distance behind, and each unit of the MLP recognises one such pattern and
names the token that follows. So it can continue a reply from any point. It sees nothing of the image, which vLLM still
decodes, resizes and counts. In a context that it does not know, it ends the reply.
"""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast, Qwen3_5Config, Qwen3_5ForConditionalGeneration

# For each pattern (a token, and those at DISTANCES behind it), the token that follows.
Successors = dict[tuple[int, ...], int]

DISTANCES = (1, 2, 3, 5, 9, 14, 21, 30)
WIDTH, ROTARY_PAIRS, ROPE_BASE = 64, 16, 10_000
# The hidden state is a row of slots: a constant, this token, a token for each distance, and the next token.
CONSTANT, CURRENT, FOLLOWING = 0, 1, len(DISTANCES) + 2
HIDDEN = WIDTH * (FOLLOWING + 1)
START, END, IMAGE_START, IMAGE_END = "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>"
SPECIAL = ["<|endoftext|>", "<unk>", START, END, IMAGE_START, IMAGE_END, "<|image_pad|>", "<|video_pad|>"]
SPECIAL += ["<doctag>", "</doctag>", "<text>", "</text>"]  # Not surya's: they show when special tokens are left out.
# As in LightOnOCR's template, it begins a reply if thinking is turned off. That model's prompt is only known with it.
NO_THINKING, SHORT_PROMPT = "<think>\n\n</think>\n\n", "grounding"
CHAT_TEMPLATE = """\
{%- set opening = '<think>\\n\\n</think>\\n\\n' if enable_thinking is false else '' -%}
{%- for message in messages -%}
{{ '<|im_start|>' ~ message.role ~ '\\n' ~ (opening if message.role == 'assistant' else '') }}
{%- for part in ([{'type': 'text', 'text': message.content}] if message.content is string else message.content) -%}
{{ part.text | trim if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' }}
{%- endfor -%}
{{ '<|im_end|>\\n' }}
{%- endfor -%}
{{ '<|im_start|>assistant\\n' ~ opening if add_generation_prompt }}"""


def slot(number: int) -> slice:
    return slice(number * WIDTH, (number + 1) * WIDTH)


def make_tokenizer(texts: list[str], pieces: list[str]) -> Tokenizer:
    characters = sorted({*map(chr, range(0x500)), "\ufffd", *"".join(texts)})
    vocabulary = {token: number for number, token in enumerate(SPECIAL + characters)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"[\s\S]"), "isolated")
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.add_tokens(pieces)
    return tokenizer


def patterns(tokenizer: Tokenizer, replies: dict[str, str]) -> Successors:
    following: Successors = {}
    for prompt, reply in replies.items():
        asked = tokenizer.encode(f"{prompt}{END}\n{START}assistant\n{NO_THINKING * (prompt == SHORT_PROMPT)}").ids
        ids = asked + tokenizer.encode(reply + END).ids
        for position in range(len(asked) - 1, len(ids) - 1):
            pattern = tuple(ids[position - distance] for distance in (0, *DISTANCES))
            if following.setdefault(pattern, ids[position + 1]) != ids[position + 1]:
                sys.exit(f"The replies are too alike after {tokenizer.decode(ids[: position + 1])[-40:]!r}")
    return following


def make_codes(following: Successors, vocabulary_size: int) -> torch.Tensor:
    """For each token in use, a row of a Hadamard matrix or its negative, so that no two resemble each other."""
    hadamard = torch.ones(1, 1)
    while len(hadamard) < WIDTH:
        hadamard = torch.kron(torch.tensor([[1.0, 1], [1, -1]]), hadamard)
    uses = Counter(token for pattern, after in following.items() for token in (*pattern, after))
    codes = torch.zeros(vocabulary_size, WIDTH)
    codes[[token for token, _ in uses.most_common()]] = torch.cat([hadamard, -hadamard])[: len(uses)]
    return codes


def write_attention(attention: Any) -> None:
    """All keys are alike, so position alone decides. Each head's query is rotated back by its distance."""
    frequencies = ROPE_BASE ** -(torch.arange(ROTARY_PAIRS) / ROTARY_PAIRS)
    attention.k_proj.weight[:ROTARY_PAIRS, 0] = 1
    attention.v_proj.weight[:, slot(CURRENT)] = torch.eye(WIDTH) * (2 * WIDTH / HIDDEN) ** 0.5
    attention.q_norm.weight += 6
    attention.k_norm.weight += 6
    for head, distance in enumerate(DISTANCES):
        angles = -distance * frequencies
        query = attention.q_proj.weight[slot(2 * head)]  # Each query is followed by its gate, which stays at a half.
        query[: 2 * ROTARY_PAIRS, 0] = torch.cat([angles.cos(), angles.sin()])
        attention.o_proj.weight[slot(CURRENT + 1 + head), slot(head)] = 2 * torch.eye(WIDTH)


def write_mlp(mlp: Any, following: Successors, codes: torch.Tensor) -> None:
    sharpness = 24
    for unit, (pattern, after) in enumerate(following.items()):
        threshold = torch.full((WIDTH,), 0.5 - len(pattern))  # Only a match in every slot passes it.
        mlp.gate_proj.weight[unit, : FOLLOWING * WIDTH] = torch.cat([threshold, *codes[list(pattern)]])
        mlp.up_proj.weight[unit, 0] = 2 / sharpness
        mlp.down_proj.weight[slot(FOLLOWING), unit] = codes[after] * (1 + unit % 5 / 10)  # Confidences should vary.
    mlp.gate_proj.weight *= sharpness / WIDTH


def draft_weights(layer: Any, following: Successors, codes: torch.Tensor) -> dict[str, torch.Tensor]:
    """The draft head guesses each token's most usual successor, and so is right part of the time."""
    pairs = Counter((pattern[0], after) for pattern, after in following.items())
    likeliest = dict(pair for pair, _ in reversed(pairs.most_common()))
    projection = torch.zeros(HIDDEN, 2 * HIDDEN)
    for token, after in likeliest.items():
        if codes[token, 0] > 0:
            projection[slot(FOLLOWING), slot(CURRENT)] += torch.outer(codes[after], codes[token]) / WIDTH
    norms = {f"{name}.weight": torch.zeros(HIDDEN) for name in ("norm", "pre_fc_norm_hidden", "pre_fc_norm_embedding")}
    idle_layer = {f"layers.0.{name}": torch.zeros_like(value) for name, value in layer.state_dict().items()}
    return {f"mtp.{name}": value for name, value in ({"fc.weight": projection} | norms | idle_layer).items()}


def make_config(tokenizer: Tokenizer, units: int, has_draft_head: bool) -> Qwen3_5Config:
    rope = {"rope_type": "default", "rope_theta": ROPE_BASE, "partial_rotary_factor": 2 * ROTARY_PAIRS / WIDTH}
    return Qwen3_5Config(
        architectures=["Qwen3_5ForConditionalGeneration"],
        dtype="bfloat16",
        text_config={
            "vocab_size": tokenizer.get_vocab_size(),
            "hidden_size": HIDDEN,
            "intermediate_size": -(-units // WIDTH) * WIDTH,
            "num_hidden_layers": 1,
            "layer_types": ["full_attention"],
            "num_attention_heads": len(DISTANCES),
            "num_key_value_heads": 1,
            "head_dim": WIDTH,
            "max_position_embeddings": 32_768,
            "partial_rotary_factor": rope["partial_rotary_factor"],
            "rope_parameters": rope | {"mrope_section": [6, 5, 5], "mrope_interleaved": True},
            "mtp_num_hidden_layers": int(has_draft_head),
            "eos_token_id": SPECIAL.index(END),
        },
        vision_config={"depth": 0, "hidden_size": 32, "num_heads": 1, "out_hidden_size": HIDDEN},
        vision_start_token_id=SPECIAL.index(IMAGE_START),
        vision_end_token_id=SPECIAL.index(IMAGE_END),
        image_token_id=SPECIAL.index("<|image_pad|>"),
        video_token_id=SPECIAL.index("<|video_pad|>"),
    )


def save_processors(folder: Path, tokenizer: Tokenizer) -> None:
    named = {"eos_token": END, "pad_token": SPECIAL[0], "unk_token": "<unk>", "chat_template": CHAT_TEMPLATE}
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **named).save_pretrained(folder)
    patches = {"patch_size": 16, "merge_size": 2, "temporal_patch_size": 2, "processor_class": "Qwen3VLProcessor"}
    patches |= {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    patches |= {"size": {"shortest_edge": 2**16, "longest_edge": 2**24}}
    for name, content in {
        "preprocessor_config": patches | {"image_processor_type": "Qwen2VLImageProcessorFast"},
        "video_preprocessor_config": patches | {"video_processor_type": "Qwen3VLVideoProcessor"},
        "generation_config": {"eos_token_id": SPECIAL.index(END)},
    }.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


def build(folder: Path, replies: dict[str, str], pieces: list[str]) -> None:
    tokenizer = make_tokenizer([*replies, *replies.values()], pieces)
    following = patterns(tokenizer, replies)
    codes = make_codes(following, tokenizer.get_vocab_size())
    config = make_config(tokenizer, len(following), not pieces)
    model = Qwen3_5ForConditionalGeneration(config)
    for parameter in model.parameters():
        parameter.zero_()
    text = model.model.language_model
    text.embed_tokens.weight[:, slot(CONSTANT)] = 1
    text.embed_tokens.weight[:, slot(CURRENT)] = codes
    write_attention(text.layers[0].self_attn)
    write_mlp(text.layers[0].mlp, following, codes)
    model.lm_head.weight[:, slot(FOLLOWING)] = codes * 10 / WIDTH
    model.lm_head.weight[SPECIAL.index(END), slot(CONSTANT)] = 4 / WIDTH

    weights = model.state_dict() | ({} if pieces else draft_weights(text.layers[0], following, codes))
    config.save_pretrained(folder)
    save_processors(folder, tokenizer)
    save_file({name: value.bfloat16() for name, value in weights.items()}, folder / "model.safetensors")


if __name__ == "__main__":
    with torch.no_grad():
        build(Path(sys.argv[1]), json.load(sys.stdin), sys.argv[2:])
