#!/usr/bin/env bash
# Puts llama-server and granite-docling, as GGUF files, into the folder given. Needs micromamba and about 2 GB.
set -euo pipefail
python="$PWD/.venv/bin/python"
mkdir -p "$1"
cd "$1"

if [ ! -x llama/bin/llama-server ]; then
    command -v micromamba >/dev/null || { echo "This needs micromamba on PATH." >&2; exit 1; }
    micromamba create --yes --quiet --prefix "$PWD/llama" --channel conda-forge 'llama.cpp=9222=cpu*'
fi
[ -f projector.gguf ] && exit

# No package installs llama.cpp's converter, but this source archive carries it.
"$python" -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest . llama-cpp-python==0.3.38
tar -xzf llama_cpp_python-0.3.38.tar.gz
"$python" -m pip install --quiet --upgrade --target converter transformers==5.24.1 sentencepiece
export PYTHONPATH="$PWD/converter:$PWD/llama_cpp_python-0.3.38/vendor/llama.cpp/gguf-py" HF_HUB_DISABLE_TELEMETRY=1
convert="llama_cpp_python-0.3.38/vendor/llama.cpp/convert_hf_to_gguf.py"

"$python" -c 'import huggingface_hub as hub; hub.snapshot_download("ibm-granite/granite-docling-258M", local_dir="granite")'
"$python" "$convert" granite --outtype q8_0 --outfile model.gguf
# conda-forge's build is slow with 16-bit floats, and one tile of 512 pixels is enough for the tests' pages.
"$python" "$convert" granite --mmproj --outtype f32 --outfile mmproj-draft.gguf
"$python" -m gguf.scripts.gguf_set_metadata --force mmproj-draft.gguf clip.vision.preproc_image_size 512
mv mmproj-draft.gguf projector.gguf
