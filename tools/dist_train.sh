#!/usr/bin/env bash
# tools/dist_train.sh CONFIG PROCESSES [train.py's flags], with MMDetection's variables for several machines.
set -euo pipefail
exec python -m torch.distributed.run \
    --nnodes="${NNODES:-1}" --node_rank="${NODE_RANK:-0}" \
    --master_addr="${MASTER_ADDR:-127.0.0.1}" --master_port="${PORT:-29500}" \
    --nproc_per_node="${2:?usage: dist_train.sh CONFIG PROCESSES [FLAGS]}" \
    "$(dirname "$0")/train.py" "$1" --launcher pytorch "${@:3}"
